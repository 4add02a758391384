"""Double every element of a vector."""

import torch

n = 2**20
cpu_shape = {"n": 2**12}
extra_shapes = [{"n": 1000}]
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return 2 * x


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(n)]


def get_init_inputs() -> list[int]:
    return []
