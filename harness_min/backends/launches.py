"""Let one observer see every launch of a custom kernel, in whatever language."""

import pkgutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

Observer = Callable[[str, Sequence[torch.Tensor]], AbstractContextManager[None]]

# The languages plug into this module, which lies below them and so knows them only by this name.
_ANNOUNCERS = "harness_min.languages:announcing"
_observer: Observer | None = None


def announce(name: str, tensors: Sequence[torch.Tensor]) -> AbstractContextManager[None]:
    """Wrap one launch. What it launches in turn, as an autotuner does, is part of it."""
    return _outermost(_observer, name, tensors) if _observer else nullcontext()


@contextmanager
def _outermost(observer: Observer, name: str, tensors: Sequence[torch.Tensor]) -> Iterator[None]:
    global _observer
    _observer = None
    try:
        with observer(name, tensors):
            yield
    finally:
        _observer = observer


@contextmanager
def observe(observer: Observer) -> Iterator[None]:
    """Run each launch inside the context that `observer(name, tensors)` returns."""
    global _observer
    with pkgutil.resolve_name(_ANNOUNCERS)():
        _observer = observer
        try:
            yield
        finally:
            _observer = None
