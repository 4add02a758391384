"""What can go wrong with a kernel. Each error carries the reason code that a verdict reports."""

from collections.abc import Iterator


class KernelError(Exception):
    """Base of every error that building or launching a kernel raises."""

    reason = "exception"


class BuildError(KernelError):
    """The source does not compile."""

    reason = "build_failed"


class LaunchError(KernelError):
    """The launch's shape or arguments do not fit the kernel or the GPU."""

    reason = "bad_launch"


class KernelFault(KernelError):
    """A running kernel broke a rule of the GPU's memory or execution model."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Unsupported(KernelError):
    """The kernel may be right, but this machine cannot run it faithfully."""

    reason = "unsupported"


class TooSlow(Unsupported):
    """The kernel may be right, but emulating it at this size would take too long."""

    reason = "too_large_for_cpu"


class SetupError(KernelError):
    """Something that this machine should provide is missing or broken."""

    reason = "environment"


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error and those it was raised from: compilers wrap what a kernel raises."""
    while error:
        yield error
        error = error.__cause__


def reason_named_in(text: str) -> str | None:
    """Recognise a GPU's report of a fault, which reaches Python only as words in some error."""
    reasons = {"illegal memory access": "out_of_bounds", "misaligned address": "misaligned_access"}
    return next((reason for words, reason in reasons.items() if words in text), None)
