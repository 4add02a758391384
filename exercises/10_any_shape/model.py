"""Add a bias to each row, then apply SiLU."""

import torch

rows, cols = 16384, 4096
cpu_shape = {"rows": 4, "cols": 1024}
extra_shapes = [{"rows": 5, "cols": 781}, {"rows": 1, "cols": 1}, {"rows": 2, "cols": 4100}]
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.silu(x + bias)


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(rows, cols), torch.randn(cols)]


def get_init_inputs() -> list[int]:
    return []
