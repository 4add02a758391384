"""Attention's entry points and its backward pass, where the judge does not go.

On a CPU this file also runs as a script, since Triton's interpreter cannot be switched off again.
"""

import re
import subprocess
import sys

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from harness_min import Unsupported, build, kernels
from harness_min.backends import interpreter, nvrtc, stand_in
from harness_min.kernels.attention_training import cuda_1_hopper
from harness_min.kernels.shared import attention_forward
from harness_min.kernels.shared.attention_forward import Plan

AUTO, TRITON = "flash_attention/auto.py", "attention_training/triton_1_recompute.py"
needs_triton = pytest.mark.skipif(not interpreter.installed(), reason="Triton is not installed")
on_gpu = pytest.mark.parametrize(
    "rung", [pytest.param(rung, marks=pytest.mark.gpu) for rung in (AUTO, TRITON)]
)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda").to(dtype)


def assert_near(actual, expected, floor):
    """Within two bf16 steps of the row's largest value, or of `floor` if that is more."""
    assert actual.shape == expected.shape
    size = expected.abs().amax(-1, keepdim=True).clamp(min=floor)
    assert ((actual.double() - expected).abs() / size).max() <= 2**-6


def assert_attends(model, q, k, v, causal, d_out=None):
    """With no gradient wanted, and then with d_out, if there is one."""
    wide = [x.double().requires_grad_() for x in (q, k, v)]
    expected = scaled_dot_product_attention(*wide, is_causal=causal, enable_gqa=True)
    assert_near(model(q, k, v, causal), expected.detach(), floor=0.01)
    if d_out is not None:
        leaves = [x.detach().requires_grad_() for x in (q, k, v)]
        actual = torch.autograd.grad(model(*leaves, causal), leaves, d_out)
        for pair in zip(actual, torch.autograd.grad(expected, wide, d_out.double()), strict=True):
            # delta comes from the rounded output, so a gradient that cancels keeps that error.
            assert_near(*pair, floor=max(pair[1].abs().max().item() / 2, 0.01))


def check_layouts(model):
    q = normal(2, 70, 2, 64).transpose(1, 2)  # as Hugging Face has it
    k = normal(2 * 70 * 64 + 1)[1:].view(2, 1, 70, 64)
    v = normal(1, 1, 70, 128)[..., ::2].expand(2, -1, -1, -1)
    assert_attends(model, q, k, v, True, normal(2, 1, 70, 64).expand(q.shape))


def check_odd_heads(model):
    for size, dtype, causal in ((20, torch.bfloat16, False), (136, torch.float16, True)):
        q, k, v, d_out = (normal(1, 1, 67, size, dtype=dtype) for _ in range(4))
        assert_attends(model, q, k, v, causal, d_out)


def check_empty(model):
    for shape in (0, 2, 5, 64), (1, 2, 0, 64):
        q = normal(*shape).requires_grad_()
        model(q, q, q, True).sum().backward()
        assert q.grad.shape == model(*[q.detach()] * 3, True).shape == shape


def check_low_scores(model):
    """A key past the end loads as zeros, and would outscore the real ones by far."""
    q, k, v, d_out = (normal(1, 1, 70, 64) for _ in range(4))
    q[..., 0], k[..., 0] = 1024, -1
    leaves = [x.detach().requires_grad_() for x in (q, k, v)]
    assert all(
        x.isfinite().all() for x in torch.autograd.grad(model(*leaves, False), leaves, d_out)
    )
    assert_attends(model, q, k, v, False)


def check_second_derivative(model):
    q = normal(1, 1, 4, 64).requires_grad_()
    with pytest.raises(Unsupported, match="second derivative"):
        torch.autograd.grad(model(q, q, q, True).sum(), q, create_graph=True)


CHECKS = [check_layouts, check_odd_heads, check_empty, check_low_scores, check_second_derivative]


@needs_triton
def test_the_entry_point_takes_every_edge_on_a_cpu():
    done = subprocess.run([sys.executable, __file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@on_gpu
@pytest.mark.parametrize("check", CHECKS)
def test_edge(rung, check):
    check(kernels.load(rung))


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("head_size", "plan"),
    [
        *[(8, Plan(1, 128)), (40, Plan(2, 128)), (64, Plan(3, 128)), (64, Plan(3, 128, 1, True))],
        *[(64, Plan(1, 128, 2)), (48, Plan(1, 64, 3))],
        *[(96, Plan(1, 128)), (128, Plan(2, 128, 1, True))],
        *[(136, Plan(1, 64)), (192, Plan(2, 64, 1, True))],
        *[(200, Plan(1, 64)), (256, Plan(2, 64, 1, True))],
    ],
)
def test_every_plan_at_the_edges_of_its_tiles(head_size, plan, causal, monkeypatch):
    """From one job to many more than there are blocks, in several bands."""
    monkeypatch.setattr(attention_forward, "choose", lambda *_: plan)
    monkeypatch.setattr(attention_forward, "BAND", 2**17)
    model = kernels.load(AUTO)
    for batch, length in (1, 1), (2, 64), (7, 129), (1, 193), (7, 333), (3, 768), (1, 2100):
        q, k, v, d_out = (normal(batch, heads, length, head_size) for heads in (21, 7, 7, 21))
        assert_attends(model, q, k, v, causal, d_out if head_size <= 128 else None)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("head_size", [64, 128, 256])
def test_it_follows_a_peak_that_moves_slowly_or_fast(head_size, dtype):
    """Each 128 keys score `rise` more than the last. The peak moves at 8 ln 2."""
    for rise in (-200, -40, -6, -3, 3, 200):
        q, k, v = (normal(1, 40, 1024, head_size, dtype=dtype) for _ in range(3))
        q[:, :, ::3, 0] = head_size**0.5
        k[..., 0] = torch.arange(1024, device="cuda") // 128 * rise
        assert_attends(kernels.load(AUTO), q, k, v, causal=False)


@pytest.mark.gpu
@pytest.mark.parametrize("head_size", [64, 128])
def test_a_nan_in_any_one_key_shows(head_size):
    q, k, v = (normal(1, 256, 512, head_size) for _ in range(3))
    k[0, torch.arange(256), torch.arange(256), 0] = torch.nan
    assert kernels.load(AUTO)(q, k, v, False).isnan().all()


@on_gpu
def test_a_head_lies_more_than_2_to_the_31_elements_in(rung):
    pool = torch.empty(2**31 + 2**20, dtype=torch.bfloat16, device="cuda")
    q, k, v, d_out = (
        pool.as_strided((3, 1, 200, 64), (2**30, 64, 64, 1), i * 2**16).normal_() for i in range(4)
    )
    assert_attends(kernels.load(rung), q, k, v, True, d_out)


@pytest.mark.gpu
def test_a_graph_replays_while_another_stream_attends():
    model, inputs = kernels.load(AUTO), [normal(4, 16, 700, 128) for _ in range(3)]
    model(*inputs, True)
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph, stream=side):
        actual = model(*inputs, True)
    for _ in range(3):
        inputs[0].normal_()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            beside = [model(*inputs, True) for _ in range(4)]
        graph.replay()
        expected = model(*inputs, True)
        torch.cuda.synchronize()
        assert all(torch.equal(each, expected) for each in (actual, *beside))


@needs_triton
@pytest.mark.parametrize(
    ("shape", "keys", "dtype", "words"),
    [
        ((1, 2, 4, 264), (1, 2, 4, 264), torch.bfloat16, "up to 256, not 264"),
        ((1, 2, 4, 64), (1, 2, 5, 64), torch.bfloat16, "the queries' shape"),
        ((1, 3, 4, 64), (1, 2, 4, 64), torch.bfloat16, "a divisor of their heads"),
        ((1, 2, 4, 64), (1, 2, 4, 64), torch.float32, "bf16 or fp16"),
    ],
)
def test_it_names_its_limits(shape, keys, dtype, words):
    k = torch.zeros(keys, dtype=dtype)
    with pytest.raises(Unsupported, match=words):
        kernels.load(AUTO)(torch.zeros(shape, dtype=dtype), k, k, True)


@pytest.mark.skipif(not nvrtc.version(), reason="NVRTC is not installed")
@pytest.mark.parametrize(("head", "groups"), [(64, 3), (128, 2), (256, 2)])
def test_hoppers_kernels_fit_their_registers_and_overlap_their_products(head, groups):
    plan = attention_forward.choose(head, 128, 4096, True, 132)
    assert plan.groups == groups
    assert attention_forward.choose(head, 8, 1024, False, 132).groups == 1  # or SMs would idle
    plans = {plan, attention_forward.choose(head, 96, 1024, True, 132)}
    spills = {attention_forward.library(each, head, torch.bfloat16): 0 for each in plans}
    if head <= cuda_1_hopper.LARGEST_HEAD:  # its fetching thread has only 24 registers
        spills[cuda_1_hopper.library(head, torch.bfloat16)] = 32
    for library, allowed in spills.items():
        log = nvrtc.build(library._source, "sm_90a").log
        assert max(map(int, re.findall(r"(\d+) bytes spill", log))) <= allowed, log
        assert "serialized" not in log, log


BACKWARD_ALONE = """
import torch
from harness_min.kernels.attention_training.triton_1_recompute import backward

class ModelNew(torch.nn.Module):
    def forward(self, q, k, v, causal):
        return backward((q, k, v, q, q.new_empty(q.shape[:3], dtype=torch.float32)), q, causal)
"""


@needs_triton
def test_tritons_backward_kernels_fit_an_mi300(tmp_path):
    (file := tmp_path / "backward.py").write_text(BACKWARD_ALONE)
    report = build("flash_attention", file, targets=["gfx942"])
    assert [each.kernel for each in report.builds] == ["query_gradients", "key_gradients"], report
    assert all(each.fits and "v_mfma" in each.assembly for each in report.builds), report


if __name__ == "__main__":
    interpreter.self_test()
    stand_in.install()
    torch.manual_seed(0)
    for check in CHECKS:
        check(kernels.load(AUTO))
