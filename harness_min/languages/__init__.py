"""The ways to write a kernel, one folder each, behind the questions of `base.Language`.

The rest of the harness calls the functions here and names no language. Importing this module does
not import torch.
"""

import functools
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from harness_min.backends.errors import KernelError, causes, reason_named_in
from harness_min.languages.base import Fault, Language
from harness_min.languages.builds import Recorder

if TYPE_CHECKING:
    import torch

# The first to recognise an error explains it. A missing GPU comes before all else, since it is no
# fault of the candidate's.
_LANGUAGES = ("other:Other", "cuda:Cuda", "extension:Extension", "triton:Triton")
# Variables that compilers write into the environment by themselves, on first use.
SET_ON_USE = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_PTXAS_PATH")


@functools.cache
def _every() -> list[Language]:
    return [pkgutil.resolve_name(f"{__name__}.{name}")() for name in _LANGUAGES]


def warm_up(gpu: bool) -> None:
    """Do once, in a process that will fork workers, what each of them would have to do."""
    from harness_min.backends import internals

    internals.trouble()  # the workers inherit the answer, and report it
    for language in _every():
        language.warm_up(gpu)


def prepare(device: "torch.device", source: bytes) -> None:
    """Get this process ready to run the candidate whose file holds `source`."""
    import torch

    from harness_min.backends import internals, stand_in

    internals.self_test()
    if device.type == "cuda":
        with ThreadPoolExecutor() as beside:  # an error in a chore shows again at the first launch
            for language in _every():
                for chore in language.chores(source):
                    beside.submit(chore)
            torch.cuda.set_device(device)
    for language in _every():
        language.prepare(device, source)
    if device.type != "cuda":
        stand_in.install()


@contextmanager
def announcing() -> Iterator[None]:
    """Have every language announce its launches. `launches.observe` calls this."""
    with ExitStack() as stack:
        for language in _every():
            stack.enter_context(language.announcing())
        yield


def classify(
    error: BaseException, device: "torch.device", describe: Callable[[BaseException], str]
) -> Fault:
    """Decide what an exception from a candidate means. `describe` words one for its author."""
    import torch

    text = describe(error)
    for cause in causes(error):
        if isinstance(cause, torch.OutOfMemoryError | MemoryError):
            return Fault("out_of_memory", f"Out of memory; shrink the problem with --set.\n{text}")
        if isinstance(cause, KernelError):
            return Fault(reason_named_in(text) or cause.reason, describe(cause))
    for language in _every():
        if fault := language.classify(error, device, text):
            return fault
    if isinstance(error, SystemExit):
        return Fault("crash", f"The candidate tried to exit.\n{text}")
    return Fault("build_failed" if isinstance(error, SyntaxError) else "exception", text)


def lacks_gpu(error: BaseException) -> bool:
    """Whether an exception says no more than that this machine has no GPU."""
    import torch

    if torch.cuda.is_available():
        return False
    return classify(error, torch.device("cpu"), str).reason == "needs_gpu"


@contextmanager
def record_builds(targets: Sequence[str], execute: bool) -> Iterator[Recorder]:
    """Compile each kernel that is launched inside this context, for GPUs that need not be there."""
    from harness_min.backends import stand_in

    recorder = Recorder(targets, execute)
    with ExitStack() as stack:
        stack.enter_context(stand_in.posing_as(divmod(int(recorder.host_target[3:]), 10)))
        for language in _every():
            stack.enter_context(language.building(recorder))
        yield recorder
