"""Add a skip connection, then apply ReLU."""

import torch

n = 2**20
cpu_shape = {"n": 2**12}
extra_shapes = [{"n": 2500}, {"n": 1}]
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        return torch.relu(x + skip)


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(n), torch.rand(n)]


def get_init_inputs() -> list[int]:
    return []
