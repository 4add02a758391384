"""One step of decoding in bf16: append each new key and value to a paged cache, and attend.

Token t of sequence i is in slot t % page_size of page table[i, t // page_size]. `lengths` counts
the tokens that are there already, so it is also the new token's position. The caller advances it.
"""

import torch
from torch.nn.functional import scaled_dot_product_attention

batch, length = 32, 4096  # the longest sequence, with its new token
kv_heads, head_size, page_size = 8, 128, 16
group = 4  # query heads to each key and value head
ragged = False  # whether the lengths rise evenly from 1, or are all the same
cpu_shape = {"batch": 2, "length": 70, "kv_heads": 2, "head_size": 64, "ragged": True}
extra_shapes = [
    {"batch": 3, "length": 33, "kv_heads": 1, "group": 7, "head_size": 96, "ragged": True},
    {"batch": 1, "length": 336, "kv_heads": 1, "group": 20, "head_size": 64, "page_size": 3},
    {"batch": 2, "length": 1, "kv_heads": 2, "group": 1, "head_size": 256, "page_size": 1},
]
timed_shapes = [
    {"batch": 32, "length": 4096},
    {"batch": 1, "length": 8192},
    {"batch": 64, "length": 4096, "ragged": True},
]
_tokens = [
    1 + (length - 1) * i // (batch - 1) if ragged and batch > 1 else length for i in range(batch)
]
bytes_moved = 2 * kv_heads * head_size * (2 * sum(_tokens) + 2 * batch * (1 + group))
flops = 4 * kv_heads * group * head_size * sum(_tokens)


class Model(torch.nn.Module):
    def forward(
        self,
        q: torch.Tensor,  # (batch, heads, head_size)
        k: torch.Tensor,  # (batch, kv_heads, head_size)
        v: torch.Tensor,
        k_cache: torch.Tensor,  # (pages, page_size, kv_heads, head_size)
        v_cache: torch.Tensor,
        table: torch.Tensor,  # (batch, the most pages that a sequence may have)
        lengths: torch.Tensor,  # (batch,)
    ) -> torch.Tensor:
        page_size = k_cache.shape[1]
        page = table[torch.arange(len(q), device=q.device), lengths // page_size]
        k_cache[page, lengths % page_size] = k
        v_cache[page, lengths % page_size] = v
        keys, values = (cache[table].flatten(1, 2).transpose(1, 2) for cache in (k_cache, v_cache))
        visible = torch.arange(keys.shape[2], device=q.device) <= lengths[:, None, None, None]
        grouped = q.unflatten(1, (k.shape[1], -1))  # the heads that share keys, as rows
        return scaled_dot_product_attention(grouped, keys, values, visible).flatten(1, 2)


def get_inputs() -> list[torch.Tensor]:
    width = -(-length // page_size)
    new = [(batch, heads, head_size) for heads in (kv_heads * group, kv_heads, kv_heads)]
    cache = batch * width, page_size, kv_heads, head_size
    floats = [torch.randn(shape, dtype=torch.bfloat16) for shape in (*new, cache, cache)]
    table = torch.randperm(batch * width, dtype=torch.int32).view(batch, width)
    return [*floats, table, torch.tensor(_tokens, dtype=torch.int32) - 1]


def get_init_inputs() -> list[int]:
    return []
