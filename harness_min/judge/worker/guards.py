"""Give a candidate's new tensors poisoned contents and guarded edges.

An unwritten element then shows in the comparison, instead of holding whatever the allocator left
there, and a write past either end shows here.
"""

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from harness_min.backends.errors import KernelFault
from harness_min.backends.tensors import as_bytes, carve, span

_WIDTH = 4096
_FENCE = 0x5A


def _poison(dtype: torch.dtype) -> int:
    return 0xFF if dtype.is_floating_point else 0xA5  # a NaN, or an unlikely whole number


def is_poison(x: torch.Tensor) -> torch.Tensor:
    return as_bytes(x.contiguous()) == _poison(x.dtype)


class Guards:
    def __init__(self) -> None:
        self._held: list[tuple[StorageWeakRef, torch.Tensor, str]] = []

    def rehome(self, x: torch.Tensor, keep: bool) -> torch.Tensor:
        """Return a guarded twin of the new tensor `x`: its values if `keep`, else poison."""
        self.inspect(only_freed=True)
        nbytes = span(x).nbytes
        raw = torch.empty(nbytes + 2 * _WIDTH, dtype=torch.uint8, device=x.device)
        raw[:_WIDTH] = raw[-_WIDTH:] = _FENCE
        row = carve(raw, _WIDTH, nbytes, x.dtype)
        if keep:
            row.copy_(span(x))
        else:
            as_bytes(row).fill_(_poison(x.dtype))
        self._held.append((StorageWeakRef(row.untyped_storage()), raw, f"{tuple(x.shape)}"))
        return row.set_(row.untyped_storage(), 0, x.shape, x.stride())

    def inspect(self, only_freed: bool = False) -> None:
        """Raise if a guard was written to, and let go of the tensors that were inspected."""
        held, self._held = self._held, []
        for entry in held:
            storage, raw, shape = entry
            if only_freed and not storage.expired():
                self._held.append(entry)
                continue
            for where, guard in (
                ("before the start", raw[:_WIDTH]),
                ("past the end", raw[-_WIDTH:]),
            ):
                if (guard != _FENCE).any():
                    raise KernelFault(
                        "out_of_bounds",
                        f"A kernel wrote {where} of a tensor of shape {shape}. The last block "
                        "usually has more threads than elements: guard the store, or mask it.",
                    )
