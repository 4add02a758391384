"""Rotary embedding of queries and keys as Hugging Face's Llama calls it. Forward and backward.

q and k are (batch, heads, length, head_size), but as views: in memory a token's heads are adjacent.
The tables have a column for every element of a head, and no gradient.
"""

import torch

batch, length, heads, kv_heads, head_size = 4, 4096, 32, 8, 128
cpu_shape = {"batch": 2, "length": 3, "heads": 4, "kv_heads": 2, "head_size": 64}
extra_shapes = [
    {"batch": 2, "length": 5, "heads": 3, "kv_heads": 1, "head_size": 80},
    {"batch": 1, "length": 1, "heads": 1, "kv_heads": 1, "head_size": 2},
]
timed_shapes = [
    {"length": 2048, "heads": 32, "kv_heads": 8, "head_size": 64},  # Llama 3.2 1B
    {"length": 2048, "heads": 32, "kv_heads": 8, "head_size": 128},  # Llama 3 8B
    {"length": 2048, "heads": 14, "kv_heads": 2, "head_size": 64},  # Qwen2.5 0.5B
    {"length": 2048, "heads": 28, "kv_heads": 4, "head_size": 128},  # Qwen2.5 7B
]
bytes_moved = 2 * (2 * batch * (heads + kv_heads) + 2) * length * head_size * 2
flops = 2 * 3 * batch * length * (heads + kv_heads) * head_size


class Model(torch.nn.Module):
    def forward(
        self, q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        def rotate(x: torch.Tensor) -> torch.Tensor:
            a, b = x.chunk(2, dim=-1)
            return x * cos[:, None] + torch.cat([-b, a], dim=-1) * sin[:, None]

        return rotate(q), rotate(k)


def get_inputs() -> list[torch.Tensor]:
    frequencies = 10000 ** -(torch.arange(0, head_size, 2) / head_size)
    positions = torch.arange(length) + torch.randint(1, 4096, ())  # at 0, nothing would turn
    angles = torch.outer(positions, frequencies.repeat(2))[None]
    q, k = (
        torch.randn(batch, length, n, head_size, dtype=torch.bfloat16).transpose(1, 2)
        for n in (heads, kv_heads)
    )
    return [
        q.requires_grad_(),
        k.requires_grad_(),
        angles.cos().bfloat16(),
        angles.sin().bfloat16(),
    ]


def get_init_inputs() -> list[int]:
    return []
