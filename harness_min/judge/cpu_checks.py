"""With a GPU, also have the CPU look for races and stray accesses.

On a GPU such a fault shows only if it happens to spoil a value. The CPU's emulators find it every
time. They run in a worker of their own, at a small size, while the GPU's trials go on.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from harness_min.judge import pool
from harness_min.judge.emulation import Emulation, Finding
from harness_min.judge.evidence import Evidence
from harness_min.judge.inputs import derive
from harness_min.judge.problem import Problem
from harness_min.judge.request import Request, display_name
from harness_min.judge.script import Script
from harness_min.judge.verdict import Culprit, Refusal

WHAT = "the CPU's checks for races and stray accesses"
# Several times what the first build of a load_inline extension takes on two cores.
_MOST_SECONDS = 90.0


class _Cancelled(Exception):
    """The run has ended for another reason."""


@contextlib.contextmanager
def beside(
    device: torch.device, request: Request, problem: Problem, source: Any, evidence: Evidence
) -> Iterator[Callable[[], None]]:
    """Start the checks, and give a function that waits for them and raises what they found."""
    if device.type == "cpu":  # the trials themselves have these checks
        yield lambda: None
        return
    if not isinstance(source, Script):
        yield lambda: evidence.not_tried.append(f"{WHAT} (the candidate is not in a file)")
        return
    over = threading.Event()

    def idle() -> None:
        if over.is_set():
            raise _Cancelled

    def ask() -> Finding:
        seconds, seed = min(request.timeout, _MOST_SECONDS), derive(request.seed, "on the CPU")
        try:
            cpu = torch.device("cpu")
            worker = pool.Worker(Emulation, source, cpu, seconds, idle, backward=True)
            with contextlib.closing(worker):
                sizes = (problem.script, problem.overrides)
                return worker.call(Emulation.run, source, *sizes, seed, request.as_declared)
        except Refusal as refusal:  # not about the kernel: the GPU has run the very same file
            too_slow = refusal.reason == "timeout"
            return Finding(obstacle=f"they took over {seconds:g} s" if too_slow else str(refusal))

    def conclude() -> None:
        finding = pending.result()
        if finding.reason:
            culprit = Culprit(display_name(request.candidate), finding.reason, finding.message)
            raise Refusal(finding.reason, finding.message, None, culprit)
        if finding.obstacle:
            evidence.not_tried.append(f"{WHAT} ({finding.obstacle.splitlines()[0][:200]})")
        else:
            evidence.held.append(WHAT)

    pool.warm(gpu=False)
    with ThreadPoolExecutor(1) as thread:
        pending = thread.submit(ask)
        try:
            yield conclude
        finally:
            over.set()
