"""Self-attention for training, in bf16: the output, and the gradients of q, k and v.

It is flash_attention's problem with a backward pass, which adds five products to the forward's two.
"""

import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

batch, kv_heads, length, head_size = 4, 32, 4096, 128
group = 1  # query heads to each key and value head
causal = True
backward = True
cpu_shape = {"batch": 1, "kv_heads": 1, "length": 70, "head_size": 32}
extra_shapes = [
    {"batch": 2, "kv_heads": 1, "group": 2, "length": 37, "head_size": 40, "causal": True},
    {"batch": 1, "kv_heads": 1, "group": 1, "length": 131, "head_size": 128, "causal": False},
]
timed_shapes = [
    {"batch": 4, "kv_heads": 32, "length": 4096},
    {"batch": 4, "kv_heads": 8, "group": 4, "length": 2048, "head_size": 64},
]
# The forward pass touches q, k, v and the output. The backward touches them and their gradients.
bytes_moved = 3 * 2 * batch * kv_heads * (group + 1) * length * head_size * 2
_pairs = length * (length + 1) // 2 if causal else length**2  # of a query and a key that it sees
flops = 7 * 2 * batch * kv_heads * group * head_size * _pairs


class Model(torch.nn.Module):
    def forward(
        self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool
    ) -> torch.Tensor:
        group = q.shape[1] // k.shape[1]

        def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
            return scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=group > 1)

        if q.dtype == torch.bfloat16 or not q.is_cuda:
            return attend(q, k, v)
        # On a GPU the judge's float64 run has no fused kernel, and would keep every head's scores
        # for the backward pass: 17 GB. So it takes one head of keys at a time, and recomputes them.
        heads = zip(q.split(group, 1), k.split(1, 1), v.split(1, 1), strict=True)
        return torch.cat([checkpoint(attend, *head, use_reentrant=False) for head in heads], 1)


def get_inputs() -> list[torch.Tensor | bool]:
    q, k, v = (
        torch.randn(batch, count, length, head_size, dtype=torch.bfloat16)
        for count in (kv_heads * group, kv_heads, kv_heads)
    )
    return [q, k, v, causal]


def get_init_inputs() -> list[int]:
    return []
