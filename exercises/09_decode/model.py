"""One step of decoding in bf16, with grouped queries and a partly filled KV cache."""

import torch

batch, kv_heads, group, capacity, head_size = 128, 8, 4, 1024, 128
cpu_shape = {"batch": 2, "kv_heads": 1, "capacity": 24, "head_size": 64}
extra_shapes = [
    {"batch": 3, "kv_heads": 2, "group": 3, "capacity": 131, "head_size": 64},
    {"batch": 1, "kv_heads": 1, "group": 17, "capacity": 70, "head_size": 128},
    {"batch": 1, "kv_heads": 2, "group": 1, "capacity": 1, "head_size": 64},
]
_lengths = [capacity - i * capacity // (2 * batch) for i in range(batch)]  # full to half full
bytes_moved = 4 * kv_heads * head_size * (sum(_lengths) + batch * group)
flops = 4 * kv_heads * group * head_size * sum(_lengths)
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(
        self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, lengths: torch.Tensor
    ) -> torch.Tensor:
        filled = torch.arange(k.shape[2], device=k.device) < lengths[:, None, None, None]
        groups = q.unflatten(1, (k.shape[1], -1))
        return torch.nn.functional.scaled_dot_product_attention(groups, k, v, filled).flatten(1, 2)


def get_inputs() -> list[torch.Tensor]:
    q = torch.randn(batch, kv_heads * group, head_size, dtype=torch.bfloat16)
    k, v = (torch.randn(batch, kv_heads, capacity, head_size, dtype=q.dtype) for _ in range(2))
    return [q, k, v, torch.tensor(_lengths, dtype=torch.int32)[torch.randperm(batch)]]


def get_init_inputs() -> list[int]:
    return []
