"""The row operators' entry points, at every size of team."""

import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from harness_min import kernels
from harness_min.kernels.shared import rows

REFERENCES = {
    "softmax": lambda x: x.softmax(-1),
    "rmsnorm": lambda x, weight: F.rms_norm(x, weight.shape, weight, 1e-6),
    "layernorm": lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias),
    "cross_entropy": lambda x, target: F.cross_entropy(x, target, reduction="none"),
}


def inputs_for(operator, x):
    count, cols = x.shape
    if operator == "cross_entropy":
        target = torch.randint(cols, (count,), device=x.device)
        return [x, target.index_fill(0, target.new_tensor([count - 1]), -100)]
    parameters = {"softmax": 0, "rmsnorm": 1, "layernorm": 2}[operator]
    return [x, *(torch.randn_like(x[0]).contiguous() for _ in range(parameters))]


def assert_right(operator, actual, inputs):
    expected = REFERENCES[operator](*(x.double() if x.is_floating_point() else x for x in inputs))
    rtol = max(torch.finfo(actual.dtype).eps, 2e-5)
    atol = 1e-7 if operator == "softmax" else 1e-4
    torch.testing.assert_close(actual.double(), expected, rtol=rtol, atol=atol, equal_nan=True)


@given(
    st.sampled_from(list(REFERENCES)),
    st.integers(1, 2**21),
    st.integers(1, 2**9) | st.integers(1, 2**16),
    st.booleans(),
)
def test_a_team_holds_the_whole_row_and_fits_a_block(operator, count, packs, clusters):
    team = rows.choose(operator, count, packs, 132, clusters)
    if team is None:
        assert not clusters and packs > 8192
        return
    assert team.lanes * team.held * team.cluster >= packs and team.held <= rows.MOST_HELD
    assert team.threads <= 1024 and team.threads % 32 == 0 and team.threads % team.lanes == 0
    assert team.cluster == 1 or (clusters and team.lanes == team.threads > 32)


@pytest.mark.parametrize(("operator", "cols"), [("layernorm", 781), ("cross_entropy", 40)])
def test_the_cpu_runner_finds_no_stray_access_or_race(operator, cols):
    inputs = inputs_for(operator, (torch.randn(3, cols) + 3).bfloat16())
    if operator == "layernorm":
        arguments = [torch.empty_like(inputs[0]), *inputs[1:], 1e-5]
    else:
        arguments = [torch.empty(3), inputs[1]]
    assert rows.launch(operator, inputs[0], *arguments)
    assert_right(operator, arguments[0], inputs)


@pytest.mark.gpu
@pytest.mark.parametrize("operator", REFERENCES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
def test_every_kind_of_team_is_right(operator, dtype):
    model = kernels.load(f"{operator}/auto.py")
    shapes = [(1, 1), (40001, 64), (9, 4096), (300, 1000), (301, 50257), (8, 150000), (2, 600000)]
    for count, cols in shapes if dtype == torch.bfloat16 else shapes[2:6:3]:
        x = (3 * torch.randn(count, cols + 3, device="cuda") + 5).to(dtype)
        if operator in ("softmax", "cross_entropy"):
            x[0, : cols // 2] = -math.inf
        for view in (x[:, :cols].contiguous(), x[:, 3:]):
            inputs = inputs_for(operator, view)
            assert_right(operator, model(*inputs), inputs)
