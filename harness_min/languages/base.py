"""What the harness asks of a language. Each answers only what applies to it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import torch

    from harness_min.languages.builds import Recorder


class Fault(NamedTuple):
    """What an exception means for a verdict: a reason code, and what to tell the author."""

    reason: str
    message: str


class Language:
    """One way to write a kernel.

    A candidate may mix languages and declares none, so every language is asked every question.
    """

    def warm_up(self, gpu: bool) -> None:
        """Do the slow set-up that all workers share. The process may fork afterwards, so this
        starts neither a thread nor CUDA."""

    def chores(self, source: bytes) -> Sequence[Callable[[], object]]:
        """List slow steps that need no CUDA context, to run while a GPU worker makes one."""
        return ()

    def prepare(self, device: "torch.device", source: bytes) -> None:
        """Get one worker ready, before it runs the candidate's file."""

    def announcing(self) -> AbstractContextManager[object]:
        """Return a context in which every launch passes through `launches.announce`."""
        return nullcontext()

    def classify(self, error: BaseException, device: "torch.device", text: str) -> Fault | None:
        """Explain an error that this language recognises. `text` is the error as users see it."""
        return None

    def building(self, recorder: "Recorder") -> AbstractContextManager[object]:
        """Return a context in which a launch is compiled for the recorder's targets."""
        return nullcontext()
