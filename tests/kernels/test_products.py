"""linear, fp8_gemm, int4_gemm and linear_cross_entropy, at what their problems do not reach.

Inputs are small whole numbers wherever they can be, so that every sum is exact. Each test runs on
a GPU. Those that take `device` also run through Triton's interpreter, in a process of their own.
"""

import os
import re
import subprocess
import sys

import pytest
import torch
from torch.nn import functional

from harness_min import Unsupported, kernels
from harness_min.backends import interpreter, nvrtc
from harness_min.backends.source import Source
from harness_min.kernels.fp8_gemm import cuda_1_tiles as fp8
from harness_min.kernels.int4_gemm import cuda_1_registers as int4
from harness_min.kernels.int4_gemm.model import pack, unpack
from harness_min.kernels.linear import cuda_1_tiles as linear
from harness_min.kernels.shared import hopper, planner
from harness_min.kernels.shared.product import Plan

pytestmark = pytest.mark.skipif(not interpreter.installed(), reason="Triton is not installed")
INTERPRETED = os.environ.get("TEST_PRODUCTS_INTERPRETED") == "1"


@pytest.fixture(
    params=["interpreted"] if INTERPRETED else [pytest.param("cuda", marks=pytest.mark.gpu)]
)
def device(request):
    if INTERPRETED:
        interpreter.self_test()
    return "cpu" if INTERPRETED else "cuda"


@pytest.fixture
def on_hopper():
    if not hopper.runs(torch.empty(1, device="cuda")):
        pytest.skip("this GPU has no wgmma")


def test_the_triton_rungs_pass_these_tests_in_the_interpreter():
    """The interpreter cannot be switched off again, so it has a process to itself."""
    command = [sys.executable, "-m", "pytest", "-xq", "-p", "no:cacheprovider", __file__]
    done = subprocess.run(
        [*command, "-k", "interpreted"],
        env=os.environ | {"TEST_PRODUCTS_INTERPRETED": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


def whole(*shape, device="cuda", low=-2, high=3):
    return torch.randint(low, high, shape, device=device).bfloat16()


def linear_case(m, n, k, device="cuda"):
    x, weight, bias = (
        whole(m, k, device=device),
        whole(n, k, device=device),
        whole(n, device=device),
    )
    return [x, weight, bias], (x.float() @ weight.float().t() + bias).bfloat16()


def fp8_case(m, n, k, device="cuda"):
    x, weight = (whole(rows, k, device=device).float() for rows in (m, n))
    scales = [2 ** whole(rows, device=device).float() for rows in (m, n)]
    expected = (x @ weight.t() * scales[0][:, None] * scales[1]).bfloat16()
    return [x.to(torch.float8_e4m3fn), weight.to(torch.float8_e4m3fn), *scales], expected


def int4_case(m, n, k, device="cuda"):
    x, values = whole(m, k, device=device), whole(n, k, device=device, low=0, high=16)
    zeros = torch.randint(256, (k // 128, n), device=device, dtype=torch.uint8)
    scales = 2 ** whole(k // 128, n, device=device)
    by_k = [t.float().repeat_interleave(128, dim=0) for t in (zeros % 16, scales)]
    expected = (x.float() @ ((values.t() - by_k[0]) * by_k[1])).bfloat16()
    return [x, pack(values), scales, zeros], expected


CASES = {"linear": linear_case, "fp8_gemm": fp8_case, "int4_gemm": int4_case}


def layouts(x):
    """The same values off a 16-byte boundary, with gaps, with longer rows, and transposed."""
    shifted = x.new_empty(x.numel() + 1)[1:].view(x.shape)
    gaps = x.new_empty(*x.shape, 2)[..., 0]
    longer = x.new_empty(*x.shape[:-1], x.shape[-1] + 32)[..., 16:-16]
    turned = x.new_empty(x.shape[::-1]).permute(*reversed(range(x.dim())))
    return [each.copy_(x) for each in (shifted, gaps, longer, turned)]


@pytest.mark.parametrize("operator", CASES)
def test_any_input_may_have_any_layout(operator, device):
    model, (inputs, expected) = (
        kernels.load(f"{operator}/auto.py"),
        CASES[operator](16, 32, 256, device),
    )
    for i, x in enumerate(inputs):
        for moved in layouts(x):
            actual = model(*inputs[:i], moved, *inputs[i + 1 :])
            assert torch.equal(actual, expected) and actual.is_contiguous(), (i, moved.stride())


@pytest.mark.parametrize("shape", [(0, 8, 128), (3, 0, 128), (3, 8, 0)])
@pytest.mark.parametrize("operator", CASES)
def test_any_size_may_be_zero(operator, shape, device):
    inputs, expected = CASES[operator](*shape, device)
    assert torch.equal(kernels.load(f"{operator}/auto.py")(*inputs), expected)


@pytest.mark.parametrize("operator", CASES)
def test_an_input_of_the_wrong_size_or_type_is_refused(operator):
    model, (inputs, _) = kernels.load(f"{operator}/auto.py"), CASES[operator](4, 8, 256, "cpu")
    for i, x in enumerate(inputs):
        with pytest.raises(ValueError, match="must be"):
            model(*inputs[:i], x[..., :-1], *inputs[i + 1 :])
        with pytest.raises(Unsupported, match="float64"):
            model(*inputs[:i], x.double(), *inputs[i + 1 :])


@pytest.mark.parametrize("operator", ["fp8_gemm", "int4_gemm"])
def test_a_backward_pass_through_quantised_weights_is_refused(operator, device):
    inputs, expected = CASES[operator](4, 8, 128, device)
    scales = inputs[2].requires_grad_()
    out = kernels.load(f"{operator}/auto.py")(*inputs)
    assert torch.equal(out, expected)
    with pytest.raises(Unsupported, match="no backward pass"):
        (out.sum() + scales.sum()).backward()


@pytest.mark.parametrize("leading", [(), (2, 5), (0,)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
def test_linear_has_torchs_results_and_gradients(leading, dtype, device):
    shapes = (*leading, 40), (24, 40), (24,)
    inputs = [whole(*shape, device=device).to(dtype).requires_grad_() for shape in shapes]
    grad, results = whole(*leading, 24, device=device).to(dtype), []
    for layer in (kernels.load("linear/auto.py"), functional.linear):
        out = layer(*inputs).relu_()
        results.append([out, *torch.autograd.grad(out, inputs, grad)])
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_pack_follows_its_description_and_unpack_undoes_it():
    values, words = torch.zeros(3, 256), torch.zeros(2, 3, 16, dtype=torch.int32)
    values[2, 128 + 32 * 2 + 8 * 3 + 2 * 1] = 9  # group 1, word 2, pair 3, lane 1, the low half
    words[1, 2, 4 * 1 + 2] = 0x9000
    assert torch.equal(pack(values), words)
    values = torch.randint(16, (3, 256), dtype=torch.int32)
    assert torch.equal(unpack(pack(values)), values)


def loss_case(tokens, hidden, vocabulary, device):
    x, weight = (torch.randn(rows, hidden, device=device) for rows in (tokens, vocabulary))
    target = torch.randint(vocabulary, (tokens,), device=device)
    target[1::3] = -100
    return x.bfloat16().requires_grad_(), (weight / hidden**0.5).bfloat16().requires_grad_(), target


def assert_loss(loss, x, weight, target, factor=1.0):
    """Compare the loss, and the gradients that are wanted, with float64's."""
    wide = [t.detach().double().requires_grad_() for t in (x, weight)]
    truth = functional.cross_entropy(wide[0] @ wide[1].t(), target)
    torch.testing.assert_close(loss.double(), truth, rtol=2**-8, atol=0, equal_nan=True)
    for ours, theirs in zip((x, weight), torch.autograd.grad(truth * factor, wide), strict=True):
        if ours.requires_grad:
            (grad,) = torch.autograd.grad(loss * factor, ours, retain_graph=True)
            assert (grad - theirs).norm() <= 2**-7 * theirs.norm()


@pytest.mark.parametrize(("frozen", "factor"), [(None, 1.0), (None, -0.3), (0, 2.0), (1, 0.0)])
def test_the_loss_spans_chunks_and_takes_a_second_backward_pass(
    frozen, factor, device, monkeypatch
):
    from harness_min.kernels.linear_cross_entropy import triton_1_chunks

    monkeypatch.setattr(triton_1_chunks, "LEAST_TOKENS", 16)
    inputs = loss_case(131, 20, 37, device)  # a chunk of 128, and one of 3
    if frozen is not None:
        inputs[frozen].requires_grad_(False)
    assert_loss(kernels.load("linear_cross_entropy/auto.py")(*inputs), *inputs, factor)


@pytest.mark.parametrize("tokens", [0, 3])
def test_with_no_target_the_loss_is_nan_and_the_gradients_zero_as_in_torch(tokens, device):
    x, weight, target = loss_case(tokens, 16, 24, device)
    inputs = x, weight, target.fill_(-100)
    assert_loss(kernels.load("linear_cross_entropy/auto.py")(*inputs), *inputs)


@pytest.mark.parametrize("wrong", [-1, 24, 2**32 + 3])
def test_a_target_that_is_no_class_makes_the_loss_and_the_gradients_nan(wrong, device):
    x, weight, target = loss_case(3, 16, 24, device)
    target[0] = wrong
    loss = kernels.load("linear_cross_entropy/auto.py")(x, weight, target)
    loss.backward()
    assert loss.isnan() and x.grad[0].isnan().all() and weight.grad.isnan().all()


@pytest.mark.gpu
def test_the_loss_never_holds_more_than_a_quarter_of_the_logits():
    model, inputs = kernels.load("linear_cross_entropy/auto.py"), loss_case(4096, 64, 50257, "cuda")
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    loss = model(*inputs)
    gradients = inputs[0].nbytes + inputs[1].nbytes
    assert torch.cuda.max_memory_allocated() - before - gradients < 0.26 * 4096 * 50257 * 2
    assert_loss(loss, *inputs)


@pytest.mark.gpu
@pytest.mark.parametrize("operator", CASES)
def test_the_entry_point_is_exact_at_awkward_token_counts(operator):
    model = kernels.load(f"{operator}/auto.py")
    for m, n, k in [
        (1, 1000, 4224),
        (19, 5001, 1152),
        (100, 520, 2176),
        (333, 3000, 896),
        (2777, 4104, 384),
    ]:
        inputs, expected = CASES[operator](m, n, k)
        assert torch.equal(model(*inputs), expected), (m, n, k)


@pytest.mark.gpu
@pytest.mark.parametrize("operator", CASES)
def test_the_entry_point_runs_on_two_streams_and_in_a_graph(operator):
    model, graph = kernels.load(f"{operator}/auto.py"), torch.cuda.CUDAGraph()
    cases, results = [CASES[operator](20, 1024, 4096) for _ in range(2)], []
    torch.cuda.synchronize()
    for inputs, _ in cases:
        with torch.cuda.stream(torch.cuda.Stream()):
            results.append([model(*inputs) for _ in range(10)])
    torch.cuda.synchronize()
    for outputs, (_, expected) in zip(results, cases, strict=True):
        assert all(torch.equal(out, expected) for out in outputs)
    with torch.cuda.graph(graph):
        out = model(*cases[0][0])
    for captured, fresh in zip(cases[0][0], cases[1][0], strict=True):
        captured.copy_(fresh)
    graph.replay()
    assert torch.equal(out, cases[1][1])


@pytest.mark.gpu
@pytest.mark.parametrize("rung", ["auto.py", "triton_1_strided.py"])
def test_linear_reaches_offsets_past_2_to_the_31(rung):
    model, (x, weight, _) = kernels.load(f"linear/{rung}"), linear_case(2**15 + 200, 2**16, 16)[0]
    out = model(x, weight)
    assert torch.equal(out[-300:], x[-300:] @ weight.t())
    narrow = whole(8, 2**16, low=0, high=2) * (torch.arange(2**16, device="cuda") % 1024 == 0)
    assert torch.equal(
        model(out, narrow)[-300:], (out[-300:].float() @ narrow.float().t()).bfloat16()
    )


def kinds(plans):
    """The widest plan of each kind. Narrower ones differ only in numbers."""
    return list({plan._replace(cols=0): plan for plan in sorted(plans)}.values())


def label(plan):
    return "-".join(str(int(value)) for value in plan)


# Tails on every axis. Then more tiles than SMs, with fewer steps than a tile has pieces.
SHAPES = [(333, 1096, 2944), (5, 77, 128), (2501, 5000, 128)]


@pytest.mark.gpu
@pytest.mark.parametrize("plan", kinds(p for p in planner.PLANS if linear.build(p).fits), ids=label)
def test_each_kind_of_plan_is_exact_for_linear(plan, on_hopper):
    for shape in SHAPES:
        (x, weight, bias), expected = linear_case(*shape)
        out = torch.full_like(expected, torch.nan)
        linear.multiply_into(out, x, weight, bias, plan=plan)
        assert torch.equal(out, expected), shape


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("m", "n"),
    [(8, 28000), (16, 18000), (9, 8200), (32, 28000), (60, 12000), (3, 37000), (12, 37000)],
)
def test_the_plans_for_wide_int4_layers_are_exact(m, n):
    inputs, expected = int4_case(m, n, 1664)
    assert torch.equal(kernels.load("int4_gemm/auto.py")(*inputs), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(8, 512, 4096), (130, 2000, 1000), (2000, 3001, 200)])
def test_linear_adds_a_product_whose_operands_may_be_transposed(shape, on_hopper):
    x, weight, _ = linear_case(*shape)[0]
    expected = (x.float() @ weight.float().t()).bfloat16() + 3
    for operands in [
        (x, weight),
        (layouts(x)[-1], weight),
        (x, layouts(weight)[-1]),
        (layouts(x)[-1], layouts(weight)[-1]),
    ]:
        out = torch.full_like(expected, 3)
        linear.multiply_into(out, *operands, add=True)
        assert torch.equal(out, expected)


@pytest.mark.gpu
@pytest.mark.parametrize("rung", ["cuda_1_tiles.py", "triton_1_scaled.py"])
def test_only_fast_accumulation_loses_small_terms_beside_a_large_sum(rung, on_hopper, monkeypatch):
    """The first 128 terms sum to 2^23. The 2^17 that follow are 1 each."""
    monkeypatch.setattr(fp8, "choose", lambda *_: Plan(True, 2, 1, 128))  # which does not split k
    x = torch.ones(256, 128 + 2**17, device="cuda")
    x[:, :128] = 256
    x, scales = x.to(torch.float8_e4m3fn), torch.ones(256, device="cuda")
    exact, fast = (
        kernels.load(f"fp8_gemm/{rung}", mode)(x, x, scales, scales) for mode in (False, True)
    )
    assert (exact == 2**23 + 2**17).all()
    assert (fast < exact).all()


@pytest.mark.parametrize("sms", [132, 114, 16])
def test_the_planner_fills_the_gpu_and_pads_little(sms):
    for m in (1, 30, 200, 700, 5000):
        for n, k in [(4096, 14336), (18944, 3584)]:
            plan = linear.choose(m, n, k, sms, False)
            down, across = -(-m // plan.span[0]), -(-n // plan.span[1])
            assert down * across * plan.cluster >= 0.45 * sms, (m, n, plan)  # these can fill HBM
            assert down * plan.span[0] <= max(64, 1.3 * m), (m, n, plan)
            assert linear.choose(m, n, k, sms, True).cols % 64 == 0


def test_a_long_product_takes_the_widest_tile_if_its_registers_allow():
    assert fp8.choose(8192, 8192, 8192, 132, True) == planner.WIDEST
    assert fp8.build(fp8.choose(8192, 8192, 8192, 132, False), False).fits
    assert linear.choose(300, 128256, 4096, 132, False) != planner.WIDEST  # 384 rows for 300


@pytest.mark.skipif(not nvrtc.version(), reason="NVRTC is not installed")
@pytest.mark.parametrize(
    "kernel",
    [
        linear.build(Plan(False, 2, 1, 256, share_b=2, persistent=True), True, True, True),
        linear.build(Plan(True, 2, 1, 104, split=2)),
        fp8.build(Plan(True, 2, 2, 128, share_a=2, persistent=True), False),
        int4.build(Plan(True, 4, 1, 16, boxes=2)),
    ],
    ids=["transposed", "split", "fp8", "int4"],
)
def test_the_tightest_kernels_neither_spill_nor_serialise_their_products(kernel):
    log = nvrtc.build(Source(kernel.source, tuple(kernel.options)), "sm_90a").log
    assert kernel.fits and re.findall(r"(\d+) bytes spill stores", log) == ["0"], log
    assert "serialized" not in log, log
