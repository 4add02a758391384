"""The first half of a Llama MLP, in bf16."""

import torch

m, n, k = 4096, 4096, 4096
cpu_shape = {"m": 32, "n": 64, "k": 80}
extra_shapes = [
    {"m": 1, "n": 1, "k": 1},
    {"m": 131, "n": 45, "k": 99},
    {"m": 5, "n": 264, "k": 40},
    {"m": 32, "n": 64, "k": 8200},  # so long that a sum kept in bf16 drifts out of tolerance
]
flops = 4 * m * n * k
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.silu(x @ gate) * (x @ up)


def get_inputs() -> list[torch.Tensor]:
    weights = [torch.randn(k, n, dtype=torch.bfloat16) * k**-0.5 for _ in range(2)]
    return [torch.randn(m, k, dtype=torch.bfloat16), *weights]


def get_init_inputs() -> list[int]:
    return []
