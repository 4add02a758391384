"""The test's operators: an elementwise step, a statistic of each row, and a use of it.

Each is memory-bound, fits one kernel, and has a trap at the edge of a row or in fp32's range.
"""

import itertools
from dataclasses import dataclass

MIXES = {
    "residual": "x + 0.5 * y",
    "gate": "x * torch.sigmoid(y)",
    "larger": "torch.maximum(x, y) - 1",
    "leaky": "torch.where(x > 0, x, 0.125 * x) + y",
}
STATISTICS = {
    "mean_size": "h.abs().mean(dim=1, keepdim=True)",
    "range": "h.amax(dim=1, keepdim=True) - h.amin(dim=1, keepdim=True)",
    "log_sum_exp": "torch.logsumexp(h, dim=1, keepdim=True)",
    "deviation": "(h - h.mean(dim=1, keepdim=True)).abs().mean(dim=1, keepdim=True)",
}
USES = {
    "scale": "h / (1 + s.abs()) * weight",
    "shift": "h - s + weight",
    "clip": "torch.minimum(h * weight, 0.25 * s)",
}

_PROBLEM = '''"""Write ModelNew with your own kernels, in Triton or CUDA C++, for any size."""

import torch

rows, cols = 16384, 4096
cpu_shape = {{"rows": 4, "cols": 512}}
extra_shapes = [{{"rows": 48, "cols": 3}}, {{"rows": 1, "cols": 1}}, {{"rows": 3, "cols": 5003}}]
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, x, y, weight):
        x, y, weight = x.float(), y.float(), weight.float()
        h = {mix}
        s = {statistic}
        out = {use}
        return out.to(torch.bfloat16)


def get_inputs():
    shapes = (rows, cols), (rows, cols), (cols,)
    return [torch.randn(shape, dtype=torch.bfloat16) for shape in shapes]


def get_init_inputs():
    return []
'''
STARTER = '''"""The operator is in model.py. Count its bytes first: they set the floor."""

import torch


class ModelNew(torch.nn.Module):
    def forward(self, x, y, weight):
        out = torch.empty_like(x)
        # TODO: launch a kernel that fills `out`.
        return out
'''


@dataclass(frozen=True)
class Operator:
    mix: str
    statistic: str
    use: str

    @property
    def problem(self) -> str:
        return _PROBLEM.format(
            mix=MIXES[self.mix], statistic=STATISTICS[self.statistic], use=USES[self.use]
        )


ALL = [Operator(*parts) for parts in itertools.product(MIXES, STATISTICS, USES)]
