"""Look at tensors as memory: their extent, their layout, and digests of their bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from harness_min.backends.internals import pytree

CHUNK = 2**24  # elements handled at once, so that temporaries stay small beside a 6 GiB tensor


@dataclass(frozen=True)
class View:
    """Where a tensor lies in one of several rows of memory."""

    row: int
    offset: int
    shape: tuple[int, ...]
    stride: tuple[int, ...]

    def of(self, rows: Sequence[torch.Tensor]) -> torch.Tensor:
        row = rows[self.row]
        return row.as_strided(self.shape, self.stride, row.storage_offset() + self.offset)


def take_apart(values: Any) -> tuple[list[torch.Tensor], Any]:
    """Return the memory of the tensors in a nest of lists and dicts, as flat rows, and the same
    nest with a View in each tensor's place. Copy the rows, and the layout survives."""
    rows: list[torch.Tensor] = []

    def place(x: torch.Tensor) -> View:
        rows.append(span(x.detach()))
        return View(len(rows) - 1, 0, tuple(x.shape), x.stride())

    return rows, pytree.tree_map_only(torch.Tensor, place, values)


def put_together(rows: Sequence[torch.Tensor], layout: Any) -> Any:
    """Undo `take_apart`."""
    return pytree.tree_map_only(View, lambda view: view.of(rows), layout)


def tensors_in(values: Any) -> list[torch.Tensor]:
    return [x for x in pytree.tree_leaves(values) if isinstance(x, torch.Tensor)]


def views_in(layout: Any) -> list[View]:
    return [x for x in pytree.tree_leaves(layout) if isinstance(x, View)]


def span(x: torch.Tensor) -> torch.Tensor:
    """View the memory that a tensor covers as one row, whatever its strides."""
    length = 1 + sum((size - 1) * step for size, step in zip(x.shape, x.stride(), strict=True))
    return x.as_strided((length if x.numel() else 0,), (1,))


def as_bytes(x: torch.Tensor) -> torch.Tensor:
    return span(x).view(torch.uint8)


def carve(raw: torch.Tensor, start: int, nbytes: int, dtype: torch.dtype) -> torch.Tensor:
    """Return bytes of `raw` as a row with a storage of its own, so that its bounds are exact."""
    storage = raw.untyped_storage()[start : start + nbytes]
    return torch.empty(0, dtype=dtype, device=raw.device).set_(storage)


def sample(row: torch.Tensor, count: int = 4096) -> torch.Tensor:
    """View about `count` evenly spaced elements of a row, ending with its last."""
    step = len(row) // count | 1
    return row[(len(row) - 1) % step :: step]


def checksum(x: torch.Tensor) -> tuple[int, ...]:
    """Digest a tensor's bytes in one pass. It notices a changed value, and a changed order."""
    raw = as_bytes(x)
    if raw.storage_offset() % 8:
        raw = raw.clone()
    whole = len(raw) // 8 * 8
    words = raw[:whole].view(torch.int64)
    words_sample = sample(words, 2**16)
    weights = torch.arange(1, 2 * len(words_sample) + 1, 2, device=x.device)
    mixed = (words_sample ^ (words_sample >> 29)) * weights
    return tuple(torch.cat([words.sum()[None], mixed.sum()[None], raw[whole:].long()]).tolist())
