"""Treat tensors as a real caller does: use an input again, and hold on to an output."""

from typing import Any

import torch

from harness_min.backends.tensors import View, checksum
from harness_min.isolation.buffers import Parcel
from harness_min.judge.invoke import Effects
from harness_min.judge.verdict import Refusal

# Two calls get new tensors at the old addresses, and the third gets the second's very tensors.
# The first catches a cache by address, the other one by identity.
_CYCLE = 3
_HELD_BYTES = 2**28  # beyond the last call's results, so that a ring of buffers shows too


class Caller:
    def __init__(self) -> None:
        self._calls = 0
        self._lent: dict[View, torch.Tensor] = {}
        self._held: list[list[tuple[str, torch.Tensor, tuple[int, ...]]]] = []  # call by call

    def lend(self, parcel: Parcel, raw: torch.Tensor, again: bool) -> Any:
        """Unpack inputs. Now and then, if `again`, they are the last call's, with new values."""
        self._calls += 1
        rows, last, self._lent = parcel.rows(raw), self._lent, {}
        for view, x in last.items() if again and self._calls % _CYCLE == 0 else ():
            if view.row < len(rows) and _is_still(x, view, rows[view.row]):
                torch.autograd.graph.increment_version(x)  # as any change in place would
                self._lent[view] = x
        inputs = parcel.unpack(raw, self._lent)
        if not again:  # a timed call has a copy of its own, which is not to be kept alive
            self._lent = {}
        return inputs

    def hold(self, results: Effects, inputs: torch.Tensor) -> None:
        """Keep a call's results, except for views of its inputs, which the caller changes."""
        start = inputs.data_ptr()
        own = [
            (str(part), x.detach(), checksum(x.detach()))
            for part, x in results.items()
            if not start <= x.data_ptr() < start + inputs.nbytes
        ]
        self._held.append(own)
        while sum(x.nbytes for call in self._held[:-1] for _, x, _ in call) > _HELD_BYTES:
            del self._held[0]

    def require_held_unchanged(self, and_let_go: bool) -> None:
        held = [entry for call in self._held for entry in call]
        changed = next((name for name, x, digest in held if checksum(x) != digest), None)
        if changed or and_let_go:
            self._held = []
        if changed:
            raise Refusal(
                "overwritten_output",
                f"This call changed {changed} of an earlier call, which the caller may still hold. "
                "Allocate a new tensor in every call, or return a clone of your buffer.",
            )

    def make_room(self) -> None:
        """On a problem that fills the GPU, hold results only through the first few calls."""
        self._lent = self._lent if self._calls < _CYCLE else {}
        self._held = self._held[-1:] if self._calls < _CYCLE else []


def _is_still(x: torch.Tensor, view: View, row: torch.Tensor) -> bool:
    """The candidate may have transposed, resized or rebound the tensor that it was given."""
    now = (x.data_ptr(), x.dtype, tuple(x.shape), x.stride(), x.requires_grad)
    place = row.data_ptr() + view.offset * row.itemsize
    same_memory = x.untyped_storage().nbytes() == row.nbytes
    return same_memory and now == (place, row.dtype, view.shape, view.stride, view.requires_grad)
