"""ReLU of a vector."""

import torch

n = 2048
extra_shapes = [{"n": 1}, {"n": 6}, {"n": 513}, {"n": 1023}]
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x)


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(n)]


def get_init_inputs() -> list[int]:
    return []
