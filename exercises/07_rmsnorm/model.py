"""Add a residual, and normalise the sum by its root mean square. Both are returned."""

import torch

EPS = 1e-6

rows, cols = 8192, 8192
cpu_shape = {"rows": 4, "cols": 1024}
extra_shapes = [{"rows": 5, "cols": 781}, {"rows": 1, "cols": 1}, {"rows": 2, "cols": 5120}]
bytes_moved = (4 * rows * cols + cols) * 2
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(
        self, x: torch.Tensor, skip: torch.Tensor, weight: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        h = x + skip
        return torch.nn.functional.rms_norm(h, weight.shape, weight, EPS), h


def get_inputs() -> list[torch.Tensor]:
    shapes = [(rows, cols), (rows, cols), (cols,)]
    return [torch.randn(shape, dtype=torch.bfloat16) for shape in shapes]


def get_init_inputs() -> list[int]:
    return []
