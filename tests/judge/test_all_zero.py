"""An output that cancels to nothing at an extra shape may keep a rounding error, and no more."""

import pytest

from harness_min import check

PROBLEM = """
import torch
rows, cols = 8, {cols}
extra_shapes = [{{"rows": 1, "cols": 1}}, {{"rows": 100, "cols": 1}}]
class Model(torch.nn.Module):
    def forward(self, x):
        h = x * x * {gain}
        return h.amax(1, keepdim=True) - h
def get_inputs():
    return [torch.randn(rows, cols)]
def get_init_inputs():
    return []
"""
# The fused multiply-add is what a GPU's compiler makes of `top - v * v`.
KERNEL = '''
from harness_min import cuda
lib = cuda.compile("""
__global__ void below_top(const float* x, float* out, int cols, float gain, float slip) {
  const float* row = x + blockIdx.x * cols;
  float top = 0, v = row[threadIdx.x];
  for (int i = 0; i < cols; ++i) top = fmaxf(top, row[i] * row[i]);
  out[blockIdx.x * cols + threadIdx.x] = gain * fmaf(-v, v, top) + (cols == 1 ? slip : 0);
}
""")
'''


@pytest.fixture
def judge(write, forward):
    def judge(cols=16, gain=1.0, slip=0.0):
        body = f"""
        out = torch.empty_like(x)
        lib.below_top[len(x), x.shape[1]](x, out, x.shape[1], {gain}, {slip})
        return out
        """
        problem = write("p.py", PROBLEM.format(cols=cols, gain=gain))
        return check(problem, forward(body, KERNEL), device="cpu", seed=1, as_declared=True)

    return judge


@pytest.mark.parametrize("gain", [1.0, 1e-9])
def test_what_a_fused_multiply_add_leaves_passes(judge, gain):
    verdict = judge(gain=gain)
    assert verdict.passed, verdict


@pytest.mark.parametrize(("gain", "slip"), [(1.0, 1e-3), (1e-9, 1e-12), (1e6, 1.0)])
def test_more_than_rounding_of_the_inputs_or_of_the_output_is_refused(judge, gain, slip):
    verdict = judge(gain=gain, slip=slip)
    assert verdict.reason == "wrong_values" and verdict.trials[-1].shapes == [(1, 1)]


def test_zeros_at_the_main_shape_must_be_exact(judge):
    verdict = judge(cols=1)
    assert verdict.reason == "wrong_values" and len(verdict.trials) == 1


RESIDUE_IN_BACKWARD = """
import torch
class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        out = torch.empty_like(x)
        lib.below_top[len(x), x.shape[1]](x, out, x.shape[1], 1.0, 0.0)
        return out
    @staticmethod
    def backward(ctx, upstream):
        (x,) = ctx.saved_tensors
        top = x * x == (x * x).amax(1, keepdim=True)
        exact = 2 * x * (top * upstream.sum(1, keepdim=True) - upstream)
        return exact + {residue} * x * (x.shape[1] == 1)
"""


@pytest.mark.parametrize(("residue", "reason"), [(1e-7, "ok"), (1e-3, "wrong_gradient")])
def test_a_gradient_that_cancels_may_keep_a_rounding_error(write, forward, residue, reason):
    problem = write("p.py", PROBLEM.format(cols=16, gain=1.0))
    prelude = KERNEL + RESIDUE_IN_BACKWARD.format(residue=residue)
    verdict = check(problem, forward("return Function.apply(x.contiguous())", prelude), seed=1)
    assert verdict.reason == reason, verdict
