"""Let one observer see every launch of a custom kernel, in whatever language."""

import pkgutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

Observer = Callable[[str, Sequence[torch.Tensor]], AbstractContextManager[None]]

# The languages plug into this module, which lies below them and so knows them only by this name.
_ANNOUNCERS = "harness_min.languages:announcing"
_UNOBSERVED = nullcontext()
_observer: Observer | None = None
_reached: list[torch.Tensor] | None = None  # the tensors of the launch under observation


def announce(name: str, tensors: Sequence[torch.Tensor]) -> AbstractContextManager[None]:
    """Wrap one launch. What it launches in turn, as an autotuner does, is part of it."""
    return _outermost(_observer, name, tensors) if _observer else _UNOBSERVED


def reach(x: torch.Tensor) -> None:
    """Report a tensor that the running kernel writes through a bare address, as from a table.

    It joins the list that the observer was given, for the observer to find after the launch.
    """
    if _reached is not None and not any(x is known for known in _reached):
        _reached.append(x)


def tensors_among(arguments: Iterable[Any]) -> list[torch.Tensor]:
    found = []
    for value in arguments:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, tuple | list):
            found += tensors_among(value)
        elif isinstance(base := getattr(value, "base", None), torch.Tensor):  # a tensor descriptor
            found.append(base)
    return found


@contextmanager
def _outermost(observer: Observer, name: str, tensors: Sequence[torch.Tensor]) -> Iterator[None]:
    global _observer, _reached
    _observer, _reached = None, list(tensors)
    try:
        with observer(name, _reached):
            yield
    finally:
        _observer, _reached = observer, None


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
