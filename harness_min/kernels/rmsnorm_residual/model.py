"""The step between two blocks of a Llama layer, in bf16: add the residual, then RMSNorm.

Both results go on, the sum as the next residual. Forward and backward.
"""

import torch

EPS = 1e-6

rows, cols = 16384, 4096
backward = True
cpu_shape = {"rows": 8, "cols": 1024}
extra_shapes = [{"rows": 7, "cols": 781}, {"rows": 1, "cols": 1}, {"rows": 37, "cols": 96}]
# The widths of Llama 3.2 1B, Llama 3 8B and 70B, and of Qwen2.5 0.5B, 7B and 32B.
timed_shapes = [{"rows": 8192, "cols": width} for width in (2048, 4096, 8192, 896, 3584, 5120)]
bytes_moved = (4 + 4) * rows * cols * 2  # two in and two out; then three in and one out
flops = (5 + 11) * rows * cols


class Model(torch.nn.Module):
    def forward(
        self, x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        total = x + residual
        return torch.nn.functional.rms_norm(total, weight.shape, weight, EPS), total


def get_inputs() -> list[torch.Tensor]:
    x, residual = (torch.randn(rows, cols, dtype=torch.bfloat16) for _ in range(2))
    return [x, residual, torch.randn(cols, dtype=torch.bfloat16)]


def get_init_inputs() -> list[int]:
    return []
