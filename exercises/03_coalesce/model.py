"""Add a bias to every row of a matrix."""

import torch

rows, cols = 4096, 8192
cpu_shape = {"rows": 40, "cols": 96}
extra_shapes = [{"rows": 1, "cols": 1}, {"rows": 3, "cols": 301}, {"rows": 131, "cols": 5}]
bytes_moved = (2 * rows * cols + cols) * 4
flops = rows * cols
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return x + bias


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(rows, cols), torch.randn(cols)]


def get_init_inputs() -> list[int]:
    return []
