"""Remember errors that a candidate may catch.

Many generated files wrap their build in `try`, and fall back to torch. The judge then finds that
no kernel ran, and the caught error is the one thing that their author needs to see.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from harness_min.backends.errors import KernelFault, SetupError, Unsupported

# Room for a short build error, which has three lines of the source in it.
_LONGEST = 1500

_builds: list[Exception] = []
_calls: list[Exception] = []


@contextmanager
def building() -> Iterator[None]:
    """Note a failed build. It counts for as long as the candidate does."""
    try:
        yield
    except Exception as error:
        _builds[1:] = [error]
        raise


@contextmanager
def calling() -> Iterator[None]:
    """Note a failed launch, or call of an extension. It counts for one call of the model."""
    try:
        yield
    except Exception as error:
        _calls[1:] = [error]
        raise


def forget(builds: bool = False) -> None:
    _calls.clear()
    if builds:
        _builds.clear()


def raise_if_grave() -> None:
    """A GPU would not have raised these, so no fallback may hide them."""
    for error in (*_builds, *_calls):
        if isinstance(error, Unsupported | SetupError | KernelFault):
            raise error


def describe() -> str:
    """Quote the first error that was caught, or say nothing."""
    for what, errors in (("A build", _builds), ("A launch", _calls)):
        for error in errors:
            text = f"{type(error).__name__}: {error}" if errors is _calls else str(error)
            return f"{what} failed, and the error was caught: {text[:_LONGEST]}"
    return ""
