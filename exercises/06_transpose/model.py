"""Transpose each matrix of a batch."""

import torch

batch, rows, cols = 2, 32, 64
extra_shapes = [
    {"batch": 1, "rows": 1, "cols": 1},
    {"batch": 3, "rows": 5, "cols": 70},
    {"batch": 2, "rows": 65, "cols": 33},
]
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.transpose(1, 2).clone(memory_format=torch.contiguous_format)


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(batch, rows, cols)]


def get_init_inputs() -> list[int]:
    return []
