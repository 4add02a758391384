"""What every rung asks of its arguments. Only shapes are read, so the host never waits."""

import torch

from harness_min import Unsupported

LARGEST_HEAD = 256  # its sums take half of a thread's registers


def check(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    k_cache: torch.Tensor,
    v_cache: torch.Tensor,
    table: torch.Tensor,
    lengths: torch.Tensor,
) -> None:
    floats = q, k, v, k_cache, v_cache
    every = *floats, table, lengths
    if [x.dim() for x in every] != [3, 3, 3, 4, 4, 2, 1] or not (
        k.shape == v.shape == (len(q), k.shape[1], q.shape[2])
        and k_cache.shape == v_cache.shape == (*k_cache.shape[:2], *k.shape[1:])
        and len(table) == len(lengths) == len(q)
        and k.shape[1] > 0 == q.shape[1] % k.shape[1]
    ):
        raise Unsupported(
            "Expected q of (batch, heads, size), k and v of (batch, a divisor of heads, size), "
            "caches of (pages, page size, that divisor, size), a table of (batch, width) and "
            f"lengths of (batch,), not {', '.join(str(tuple(x.shape)) for x in every)}."
        )
    if {x.dtype for x in floats} not in ({torch.bfloat16}, {torch.float16}):
        raise Unsupported(f"This kernel takes bf16 or fp16, not {[x.dtype for x in floats]}.")
    if not {table.dtype, lengths.dtype} <= {torch.int32, torch.int64}:
        raise Unsupported(f"Indices are int32 or int64, not {table.dtype} and {lengths.dtype}.")
    if len({x.device for x in every}) > 1:
        raise Unsupported(f"Use one device, not {[str(x.device) for x in every]}.")
    if q.shape[2] > LARGEST_HEAD:
        raise Unsupported(f"The head size may be up to {LARGEST_HEAD}, not {q.shape[2]}.")
    if q.numel() and not (k_cache.numel() and table.numel()):
        raise Unsupported("The cache or the table is empty, so the new tokens have no place.")
    for cache in k_cache, v_cache:
        if any(
            size > 1 and not step for size, step in zip(cache.shape, cache.stride(), strict=True)
        ):
            raise Unsupported("A cache is written to, so it cannot be an expanded tensor.")
    if torch.is_grad_enabled() and any(x.requires_grad for x in floats):
        raise Unsupported("Decoding has no backward pass. Call it under torch.no_grad().")
