"""Causal attention in bf16, whose queries are the last `new` of `cached + new` positions."""

import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

heads, cached, new, head_size = 32, 512, 3584, 128
cpu_shape = {"heads": 1, "cached": 0, "new": 20, "head_size": 64}
extra_shapes = [
    {"heads": 2, "cached": 70, "new": 67, "head_size": 64},
    {"heads": 1, "cached": 128, "new": 1, "head_size": 128},
]
flops = 4 * heads * head_size * (new * cached + new * (new + 1) // 2)
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        new, length = q.shape[1], k.shape[1]
        if q.is_cuda and q.dtype == torch.bfloat16:  # PyTorch's fused kernel
            mask = causal_lower_right(new, length)
            return scaled_dot_product_attention(q[None], k[None], v[None], mask)[0]
        visible = q.new_ones(new, length, dtype=torch.bool).tril(length - new)
        heads = zip(q, k, v, strict=True)
        return torch.stack([scaled_dot_product_attention(*head, visible) for head in heads])


def get_inputs() -> list[torch.Tensor]:
    lengths = (new, cached + new, cached + new)
    return [torch.randn(heads, n, head_size, dtype=torch.bfloat16) for n in lengths]


def get_init_inputs() -> list[int]:
    return []
