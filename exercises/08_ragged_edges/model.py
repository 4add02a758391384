"""A linear layer with no bias, in bf16."""

import torch

m, n, k = 4096, 4096, 4096
cpu_shape = {"m": 128, "n": 256, "k": 64}
extra_shapes = [
    {"m": 128, "n": 256, "k": 99},
    {"m": 131, "n": 256, "k": 64},
    {"m": 128, "n": 300, "k": 64},
    {"m": 3, "n": 45, "k": 7},
]
flops = 2 * m * n * k
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return x @ w.T


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(m, k, dtype=torch.bfloat16), torch.randn(n, k, dtype=torch.bfloat16)]


def get_init_inputs() -> list[int]:
    return []
