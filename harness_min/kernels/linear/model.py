"""A linear layer in bf16: x @ weight.T + bias, with the weight stored as `nn.Linear` stores it."""

import torch

m, n, k = 4096, 6144, 4096  # tokens, features out, features in
has_bias = False
cpu_shape = {"m": 40, "n": 72, "k": 96}
extra_shapes = [
    {"m": 1, "n": 1, "k": 1, "has_bias": True},
    {"m": 67, "n": 45, "k": 99, "has_bias": True},  # no row starts on a 16-byte boundary
    {"m": 130, "n": 264, "k": 96},  # aligned rows, and a tail of k for a tile of 64
    {"m": 3, "n": 40, "k": 4104, "has_bias": True},  # so long that a sum kept in bf16 drifts
]
# Projections of four families, from one token being decoded to a long prompt.
timed_shapes = [
    {"m": 1, "n": 4096, "k": 14336},  # Llama 3.1 8B
    {"m": 8192, "n": 6144, "k": 4096},
    {"m": 128, "n": 3584, "k": 18944},  # Qwen2.5 7B
    {"m": 3001, "n": 4608, "k": 3584, "has_bias": True},
    {"m": 16, "n": 14336, "k": 3584},  # Gemma 2 9B
    {"m": 700, "n": 3584, "k": 14336},
    {"m": 300, "n": 16384, "k": 3072},  # Phi-3 mini
    {"m": 1500, "n": 3072, "k": 8192},
]
bytes_moved = (m * k + n * k + m * n + n * has_bias) * 2
flops = 2 * m * n * k


class Model(torch.nn.Module):
    def forward(
        self, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
    ) -> torch.Tensor:
        return torch.nn.functional.linear(x, weight, bias)


def get_inputs() -> list[torch.Tensor]:
    x, weight = torch.randn(m, k, dtype=torch.bfloat16), torch.randn(n, k, dtype=torch.bfloat16)
    weight /= max(k, 1) ** 0.5  # so that the product is no larger than the bias, and cannot hide it
    return [x, weight, torch.randn(n, dtype=torch.bfloat16)] if has_bias else [x, weight]


def get_init_inputs() -> list[int]:
    return []
