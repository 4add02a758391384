"""Inputs that are views reach the candidate as views, and a refusal points at their strides."""

import pytest

from harness_min import check

PROBLEM = """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x * x
def get_inputs():
    return [{}]
def get_init_inputs():
    return []
"""
KERNEL = '''
from harness_min import cuda
lib = cuda.compile("""
__global__ void square(const float* x, float* out, int down, int across, int spoilt_from) {
  int i = blockIdx.x * 40 + threadIdx.x;
  float value = x[blockIdx.x * down + threadIdx.x * across];
  out[i] = value * value + (i >= spoilt_from);
}
""")
def square(x, strides, spoilt_from=400):
    out = x.new_empty(10, 40)
    lib.square[10, 40](x, out, *strides, spoilt_from)
    return out
'''
PLAIN, REPEATED = "torch.randn(10, 40)", "torch.randn(40).expand(10, 40)"
VIEWS = {
    "torch.randn(10, 80)[:, 40:]": (80, 1),
    "torch.randn(10, 80)[:, 1::2]": (80, 2),
    "torch.randn(40, 10).T": (1, 10),
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def judge(request, write, forward):
    def judge(given, body):
        problem = write("p.py", PROBLEM.format(given))
        return check(problem, forward(body, KERNEL), device=request.param, seed=1, as_declared=True)

    return judge


@pytest.mark.parametrize(("given", "strides"), [*VIEWS.items(), (REPEATED, (0, 1))])
def test_a_view_keeps_its_strides_in_every_trial(judge, given, strides):
    verdict = judge(given, f"return square(x, {strides})")
    assert verdict.passed, verdict


@pytest.mark.parametrize(("given", "strides"), VIEWS.items())
def test_reading_a_view_as_contiguous_is_blamed_on_its_strides(judge, given, strides):
    verdict = judge(given, "return square(x, (40, 1))")
    assert verdict.reason == "wrong_values"
    assert f"Input 0 is not contiguous: its strides are {strides}." in verdict.message
    assert "partial tile" not in verdict.message


@pytest.mark.parametrize(("first", "is_tail"), [(384, True), (1, False)])
def test_only_a_short_tail_is_blamed_on_the_last_tile(judge, first, is_tail):
    verdict = judge(PLAIN, f"return square(x, (40, 1), {first})")
    assert verdict.reason == "wrong_values" and verdict.mismatch.count == 400 - first
    assert ("partial tile" in verdict.message) == is_tail
    assert "strides" not in verdict.message
