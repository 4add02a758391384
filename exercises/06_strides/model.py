"""Multiply two views: the right half of a matrix, and a transpose."""

import torch

rows, cols = 24, 96
extra_shapes = [
    {"rows": 1, "cols": 1},
    {"rows": 70, "cols": 5},
    {"rows": 3, "cols": 1101},
    {"rows": 41, "cols": 41},
]
fixed_shape, layouts = True, "contiguous"  # only the sizes and views declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a * b


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(rows, 2 * cols)[:, cols:], torch.randn(cols, rows).T]


def get_init_inputs() -> list[int]:
    return []
