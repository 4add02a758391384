"""Step between a Triton kernel and its launch. Whoever needs to does it through `intercept`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from harness_min.backends import internals, launches

# Called in place of `run(kernel, *args, **kwargs)`, with that `run` as one more, first, argument.
Interceptor = Callable[..., Any]


@contextmanager
def intercept(kind: str, interceptor: Interceptor) -> Iterator[None]:
    """Take over the launches of one `kind` of kernel, named in `internals.TRITON_LAUNCHERS`.

    Interceptions nest, and none outlasts its context: a timed launch runs Triton's code alone.
    """
    launcher = internals.triton_launcher(kind)
    if launcher is None:  # not imported, so there is no such kernel
        yield
        return
    run = launcher.run
    with mock.patch.object(launcher, "run", lambda *a, **k: interceptor(run, *a, **k)):
        yield


@contextmanager
def announcing() -> Iterator[None]:
    with ExitStack() as stack:
        for kind in internals.TRITON_LAUNCHERS:
            stack.enter_context(intercept(kind, _announce))
        yield


def _announce(run: Callable[..., Any], kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("warmup"):
        return run(kernel, *args, **kwargs)
    function = kernel
    while hasattr(function, "fn"):
        function = function.fn
    with launches.announce(function.__name__, launches.tensors_among([*args, *kwargs.values()])):
        return run(kernel, *args, **kwargs)
