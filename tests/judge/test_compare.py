"""Seeded property tests of the comparison, and of the forgiveness of ties."""

import math

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from harness_min import check
from harness_min.judge import compare
from harness_min.judge.compare import LOOSEST, Expected, precision_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
SPECIAL = [math.nan, math.inf, -math.inf]
seeds = st.integers(0, 2**32)


@st.composite
def truths(draw, dtypes=DTYPES):
    """A float64 answer of any shape, sign, size and tail, and the dtype that a problem gives it."""
    dtype = draw(st.sampled_from(dtypes))
    shape = draw(st.lists(st.integers(1, 24), max_size=3))
    generator = torch.Generator().manual_seed(draw(seeds))
    truth = torch.randn(shape, dtype=torch.float64, generator=generator)
    truth = truth ** draw(st.sampled_from([1, 2, 3])) + draw(st.sampled_from([0, 0.5, -20]))
    reach = 6 if dtype == torch.float16 else 60
    truth = truth * 2.0 ** draw(st.integers(-reach, reach))
    assume(truth.abs().mean() > 16 * torch.finfo(dtype).tiny)
    return truth, dtype


def expect(truth, dtype, native=None):
    return Expected(truth, (truth if native is None else native).to(dtype), precision_of(dtype))


def wrong_at(expected, actual):
    mask, _ = expected.judge(actual)
    return [] if mask is None else mask.nonzero()[:, 0].tolist()


def replaced(x, position, value):
    x = x.clone().reshape(-1)
    x[position] = value
    return x


def position_in(truth, data):
    return data.draw(st.integers(0, truth.numel() - 1))


def noise(like, seed):
    return torch.empty_like(like).uniform_(-1, 1, generator=torch.Generator().manual_seed(seed))


@seeded
@given(truths(), st.sampled_from([-math.inf, math.inf]))
def test_rounding_either_way_passes(case, towards):
    truth, dtype = case
    rounded = truth.to(dtype)
    for actual in (rounded, rounded.nextafter(torch.full_like(rounded, towards))):
        mask, error = expect(truth, dtype).judge(actual)
        assert mask is None and 0 <= error <= 1


@seeded
@given(truths([torch.float32]), seeds, st.integers(-24, -9))
def test_no_worse_than_a_noisy_reference_passes(case, seed, power):
    truth, dtype = case
    error = truth * noise(truth, seed) * 2.0**power
    expected = expect(truth, dtype, native=truth + error)
    for actual in (truth, truth + error, truth - error):
        assert wrong_at(expected, actual.to(dtype)) == []


@seeded
@given(truths(), st.sampled_from([0.0, -1.0, 0.5, 2.0]))
def test_zeros_and_wrong_factors_fail_at_any_scale(case, factor):
    truth, dtype = case
    assert wrong_at(expect(truth, dtype), (truth * factor).to(dtype))


@seeded
@given(truths([torch.float32]), seeds, st.integers(-24, 0))
def test_no_reference_is_so_noisy_that_zeros_pass(case, seed, power):
    truth, dtype = case
    expected = expect(truth, dtype, native=truth * (1 + noise(truth, seed) * 2.0**power / 4))
    assert expected.tolerance <= LOOSEST
    assert wrong_at(expected, torch.zeros_like(truth, dtype=dtype))


@seeded
@given(truths(), st.data())
def test_one_wrong_element_is_found_and_no_other_is_blamed(case, data):
    truth, dtype = case
    position = position_in(truth, data)
    off = truth.reshape(-1)[position] + truth.abs().max() / 4
    value = data.draw(st.sampled_from([*SPECIAL, off.item()]))
    assert wrong_at(expect(truth, dtype), replaced(truth.to(dtype), position, value)) == [position]


@seeded
@given(truths(), st.data(), st.sampled_from(SPECIAL), st.sampled_from([*SPECIAL, 0.0, 6e4]))
def test_nan_and_infinity_must_match_by_position(case, data, wanted, got):
    truth, dtype = case
    position = position_in(truth, data)
    truth = replaced(truth, position, wanted).view_as(truth)
    wrong = wrong_at(expect(truth, dtype), replaced(truth.to(dtype), position, got))
    assert wrong == ([] if str(wanted) == str(got) else [position])


@seeded
@given(truths(), st.data())
def test_an_infinite_element_does_not_loosen_the_rest(case, data):
    truth, dtype = case
    assume(truth.numel() > 8)
    truth = replaced(truth, position_in(truth, data), math.inf).view_as(truth)
    assert wrong_at(expect(truth, dtype), (truth / 2).to(dtype))


@seeded
@given(truths([torch.float64, torch.float32]), st.data(), st.sampled_from([-1, 1]))
def test_the_reported_bound_is_the_one_applied(case, data, sign):
    truth, dtype = case
    position, expected = position_in(truth, data), expect(truth, dtype)
    bound = expected.bound(torch.tensor([position])).item()
    for share, wrong in ((0.9, []), (1.1, [position])):
        value = truth.reshape(-1)[position] + sign * share * bound
        actual = replaced(truth.to(dtype), position, value)
        assert wrong_at(expected, actual) == wrong
        assert expected.judge(actual)[1] == pytest.approx(share, abs=0.01)


@seeded
@given(truths([torch.float32]), seeds, st.integers(-20, 20))
def test_units_do_not_matter(case, seed, power):
    truth, dtype = case
    actual, unit = (truth * (1 + noise(truth, seed) * 2**-12)).to(dtype), 2.0**power
    before = wrong_at(expect(truth, dtype), actual)
    assert wrong_at(expect(truth * unit, dtype), actual * unit) == before


@seeded
@given(truths([torch.float32]), seeds, st.integers(24, 200))
def test_chunking_does_not_matter(case, seed, chunk):
    truth, dtype = case
    actual = (truth * (1 + noise(truth, seed) * 2**-12)).to(dtype)
    whole = wrong_at(expect(truth, dtype), actual)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compare, "CHUNK", chunk)
        assert wrong_at(expect(truth, dtype), actual) == whole


@seeded
@given(truths(), seeds)
def test_judging_changes_nothing(case, seed):
    truth, dtype = case
    actual = (truth * (1 + noise(truth, seed) / 8)).to(dtype)
    copies = truth.clone(), actual.clone()
    expected = expect(truth, dtype)
    assert wrong_at(expected, actual) == wrong_at(expected, actual)
    assert torch.equal(truth, copies[0]) and torch.equal(actual, copies[1])


@seeded
@given(seeds, st.integers(-8, 8), st.sampled_from([torch.float16, torch.bfloat16]))
def test_an_fp32_answer_rounded_to_16_bits_fails(seed, power, narrow):
    truth = noise(torch.empty(16, 16, dtype=torch.float64), seed) * 2.0**power
    assert wrong_at(expect(truth, torch.float32), truth.to(narrow).float())


@seeded
@given(st.lists(st.integers(-(2**62), 2**62), min_size=1, max_size=50), st.data())
def test_integers_are_exact_however_large(values, data):
    truth = torch.tensor(values)
    position, expected = position_in(truth, data), Expected(truth, truth, "fp32")
    assert wrong_at(expected, truth.clone()) == []
    assert wrong_at(expected, replaced(truth, position, values[position] + 1)) == [position]


def test_a_bool_that_is_neither_0_nor_1_fails():
    truth = torch.tensor([True, False, True])
    actual = torch.tensor([1, 0, 0xA5], dtype=torch.uint8).view(torch.bool)
    assert wrong_at(Expected(truth, truth, "fp32"), actual) == [2]


def test_an_empty_output_passes():
    assert wrong_at(expect(torch.empty(0, 3).double(), torch.float32), torch.empty(0, 3)) == []


# In each row, `tied` scores in random places share the top within `gap`. The rest are far below.
TIES = """
import torch

tied, gap = 2, 0.0

class Model(torch.nn.Module):
    def forward(self, x):
        return {call}

def get_inputs():
    x = torch.rand(6, 40).tanh()
    x[:, :tied] = 2 - gap * torch.arange(tied)
    return [x[:, torch.randperm(40)]]

def get_init_inputs():
    return []
"""
few = settings(seeded, max_examples=6)


@pytest.fixture(scope="module")
def judge_ties(tmp_path_factory):
    def judge(call, candidate, seed, **overrides):
        problem = tmp_path_factory.mktemp("ties") / "model.py"
        problem.write_text(TIES.format(call=call))
        return check(problem, candidate, allow_library=True, seed=seed, overrides=overrides)

    return judge


def ranked(*ranks):
    return lambda x: x.argsort(dim=1, descending=True, stable=True)[:, list(ranks)].squeeze(1)


@few
@given(seeds, st.integers(2, 6), st.sampled_from([0.0, 2**-23]))
def test_any_of_the_tied_positions_passes(judge_ties, seed, tied, gap):
    verdict = judge_ties("x.argmax(1)", ranked(tied - 1), seed, tied=tied, gap=gap)
    assert verdict.passed, verdict


@few
@given(seeds, st.sampled_from([1e-3, 1e-2, 0.5]))
def test_a_clear_runner_up_fails(judge_ties, seed, gap):
    assert judge_ties("x.argmax(1)", ranked(1), seed, gap=gap).reason == "wrong_values"


@few
@given(seeds, st.integers(2, 6))
def test_a_tie_does_not_excuse_a_position_outside_it(judge_ties, seed, tied):
    verdict = judge_ties("x.argmax(1)", lambda x: x.argmin(1), seed, tied=tied)
    assert verdict.reason == "wrong_values", verdict


@few
@given(seeds, st.permutations(range(3)))
def test_top_k_may_order_tied_positions_freely(judge_ties, seed, order):
    verdict = judge_ties("x.topk(3).indices", ranked(*order), seed, tied=3)
    assert verdict.passed, verdict


@few
@given(seeds)
def test_top_k_may_not_name_a_tied_position_twice(judge_ties, seed):
    verdict = judge_ties("x.topk(2).indices", ranked(0, 0), seed)
    assert verdict.reason == "wrong_values", verdict


@pytest.mark.parametrize(
    ("reference_strays", "count", "times", "passes"),
    [
        (3, 2, 1.5, True),
        (0, 1, 1.5, False),
        (1, 2, 1.5, False),
        (3, 3, 1.5, False),
        (3, 1, 2.5, False),
    ],
)
def test_a_long_tail_is_allowed_only_as_far_as_the_reference_has_one(
    reference_strays, count, times, passes
):
    truth = torch.ones(2**21, dtype=torch.float64)
    native, actual = truth.bfloat16(), truth.float()
    native[:reference_strays] = 1.5
    expected = Expected(truth, native, "bf16")
    actual[-count:] += times * expected.bound(torch.tensor([0]))
    assert (expected.judge(actual)[0] is None) == passes
