"""Subtract each row's maximum from it."""

import torch

rows, cols = 16, 128
extra_shapes = [{"rows": 1, "cols": 1}, {"rows": 7, "cols": 5}, {"rows": 5, "cols": 301}]
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x - x.amax(dim=1, keepdim=True)


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(rows, cols)]


def get_init_inputs() -> list[int]:
    return []
