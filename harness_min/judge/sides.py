"""The sides of a comparison, as a trial sees them. This is where the judge meets `isolation`.

A side's model lives in a worker process, or else in this one. Either way tensors reach it, and
come back, through two buffers that the judge owns.
"""

import contextlib
import functools
import inspect
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate

import torch

from harness_min.backends import devices
from harness_min.backends.tensors import put_together, views_in
from harness_min.isolation.buffers import Buffer, Parcel
from harness_min.isolation.worker import Arguments, Result
from harness_min.judge import files, pool
from harness_min.judge.causes import Code
from harness_min.judge.compare import Expected
from harness_min.judge.evidence import Evidence
from harness_min.judge.inputs import Draw
from harness_min.judge.invoke import DrawnCase, Part, tensor_at
from harness_min.judge.problem import Problem
from harness_min.judge.progress import WAITING, Progress
from harness_min.judge.reference import Question, Reference
from harness_min.judge.request import Request
from harness_min.judge.script import Script
from harness_min.judge.verdict import REASONS, Culprit, KernelRow, Refusal
from harness_min.judge.worker.faults import refusal_for
from harness_min.judge.worker.parameters import Loaded
from harness_min.judge.worker.runner import Report, Runner

_LINGER_SECONDS = 0.25  # for a late thread to show itself; paid only by a candidate that fails
_LARGE_SHARE = 1 / 32  # of a GPU's memory: the float64 run needs many times the buffers' size
# Of a GPU's memory. Small inputs can have a large reference too: attention in float64 keeps every
# score. A worker cannot take back what the judge has cached, so this much must stay free for it.
_SPARE_SHARE = 1 / 4


@dataclass
class Call:
    """One call that a side has made."""

    report: Report
    wall_ms: float  # by the judge's own clock
    parcel: Parcel  # its inputs and upstream gradients


class _InProcess:
    """Stands where a worker would. A crash or a hang is then the judge's too."""

    def __init__(self, runner: Runner, device: torch.device) -> None:
        self._runner, self._device, self.seconds = runner, device, 0.0

    def call(
        self,
        method: Callable[Concatenate[Runner, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        try:
            return method(self._runner, *args, **kwargs)
        except (Exception, SystemExit) as error:
            raise refusal_for(error, self._device) from None

    def log(self) -> str:
        return ""

    def dismiss(self) -> None:
        pass

    def close(self) -> None:
        vars(self).pop("_runner", None)


_Host = pool.Worker[Runner] | _InProcess


class Side:
    """`role` is candidate, rival, reference or compiled."""

    def __init__(
        self, name: str, role: str, source: Any, start: Callable[[], _Host], sides: "Sides"
    ) -> None:
        self.name, self.role, self._source = name, role, source
        self.loaded = Loaded([], [])  # how the reference's parameters fitted its model
        self.parameters: set[str] = set()  # their names, without those of buffers
        self.history: dict[object, Draw] = {}  # each result that it gave -> on which inputs first
        self.reordered: set[Part] = set()  # state that it was seen to keep in an order of its own
        self.host, self._start, self._sides = start(), start, sides
        self._built: dict[int, dict[str, Any]] = {}  # a place in its runner -> that model's sizes

    @property
    def seconds(self) -> float:
        """How much of its timeout it has used."""
        return self.host.seconds

    @contextlib.contextmanager
    def own_timeout(self) -> Iterator[None]:
        """Give one step a whole timeout, and charge the run nothing for it.

        This is for what the problem did not ask for. A kernel may compile and tune anew at each
        size, and the judge's choice to try ten more must not make it late.
        """
        used, self.host.seconds = self.seconds, 0.0
        try:
            yield
        finally:
            self.host.seconds = used

    def build(self, reference: Reference) -> int:
        """See that it has a model at the reference's shape. It keeps the main one, and one more."""
        sizes, sides = reference.problem.overrides, self._sides
        place = int(sizes != sides.problem.overrides)
        if self._built.get(place) != sizes:
            sides.progress(f"Building {self.name}")
            self._built.pop(place, None)
            state = {k: x for k, x in reference.model.state_dict().items() if torch.is_tensor(x)}
            arguments = (reference.init_inputs, reference.seed, reference.habits)
            self.loaded = self.host.call(
                Runner.build, place, sizes, *arguments, sides.inbox.write(state)
            )
            self.parameters = {name for name, _ in reference.model.named_parameters()}
            # What the reference holds too was not prepared from its parameters.
            self.loaded.stale = [
                name for name in self.loaded.stale if tensor_at(reference.model, name) is None
            ]
            self._built[place] = sizes
        return place

    def kept(self) -> list[str]:
        """Name what calls have left in its model at another shape than the main one."""
        return self.host.call(Runner.kept, 1) if 1 in self._built else []

    def carry_over(self, reference: Reference | None) -> None:
        """Let that model serve at this reference's shape too. With None, drop it."""
        self._built.pop(1, None)
        if reference:
            self._built[1] = reference.problem.overrides

    def call(self, question: Question, in_round: bool = False) -> Call:
        """Have it run `invoke`: under watch, or else exactly as a timed call.

        In a trial the reference has just run, and the judge's cache holds several times the
        inputs. In a round of timing it has not, and making room would only cost time.
        """
        place, watched = self._prepare(question), question.case.watched
        parcel = self._offer(question.drawn)
        if not in_round:
            self._sides.make_room()
        started = time.perf_counter()
        report = self.host.call(Runner.call, place, parcel, watched, question.case.interrupted)
        return Call(report, (time.perf_counter() - started) * 1e3, parcel)

    def memory_after(self, call: Call) -> list[torch.Tensor]:
        """Return the memory that its last call was given, as rows (see `take_apart`), and as the
        call left it. This needs no word of its own."""
        inbox = self._sides.inbox
        if (row := inbox.overrun(call.parcel)) is not None:
            rows = [view.row for view in views_in(call.parcel.layout[0])]
            what = f"input {rows.index(row)}" if row in rows else "an upstream gradient"
            raise Refusal("out_of_bounds", f"A kernel wrote just outside {what}.")
        return inbox.read(call.parcel)

    def fetch(self, like: Mapping[Part, Expected]) -> dict[Part, torch.Tensor]:
        """Fetch outputs, state or gradients of its last call."""
        self._sides.make_room()
        outbox = self._sides.outbox
        room = outbox.reserve({str(part): (x.shape, x.dtype) for part, x in like.items()})
        self.host.call(Runner.deliver, room)
        fetched = put_together(outbox.read(room), room.layout)
        return {part: fetched[str(part)] for part in like}

    def defines_backward(self, question: Callable[[], Question]) -> bool:
        """Whether it has a backward pass of its own. Only if it may have is a question drawn."""
        if not self.host.call(Runner.may_define_backward):
            return False
        place = self._prepare(asked := question())
        return self.host.call(Runner.defines_backward, place, self._offer(asked.drawn))

    def code(self) -> Code:
        """Gather its source and the problem's, for hints."""
        texts = []
        if isinstance(self._source, Script):
            texts.append(self._source.content.decode(errors="replace"))
            texts += files.sources_in(self._sides.journal) * (self.role == "candidate")
        else:
            with contextlib.suppress(OSError, TypeError):
                texts.append(inspect.getsource(self._source))
        return Code("\n".join(texts), self._sides.problem.script.content.decode(errors="replace"))

    def require_finished(self) -> None:
        """Wait a moment, and refuse if its last call's outputs are still changing."""
        self.host.call(Runner.linger, _LINGER_SECONDS)

    def trace(self, question: Question) -> list[KernelRow]:
        place = self._prepare(question)
        return self.host.call(Runner.trace, place, self._offer(question.drawn))

    def restart(self) -> None:
        """Replace a worker that died or lost its GPU context. Models are rebuilt when needed."""
        self.host.close()
        used, self.host, self._built = self.seconds, self._start(), {}
        self.host.seconds = used

    def _prepare(self, question: Question) -> int:
        """Bring a model to where the question finds it: new, and then past the earlier calls."""
        if question.reference.habits.state:
            self._built.clear()
        place = self.build(question.reference)
        for case in question.earlier():
            self.host.call(Runner.call, place, self._offer(case), question.case.watched)
        return place

    def _offer(self, case: DrawnCase) -> Parcel:
        return self._sides.inbox.write([case.inputs, case.upstream])


class Sides:
    """All the sides of one run, the candidate first."""

    def __init__(
        self, problem: Problem, device: torch.device, folder: Path, progress: Progress
    ) -> None:
        self.problem, self.progress, self._device = problem, progress, device
        self.inbox, self.outbox = Buffer(device, folder), Buffer(device, folder)
        self.all: list[Side] = []
        self.journal = folder / "files.jsonl"  # of what the candidate's worker reads

    @property
    def candidate(self) -> Side:
        return self.all[0]

    @property
    def judged(self) -> list[Side]:
        return [side for side in self.all if side.role in ("candidate", "rival")]

    @classmethod
    @contextlib.contextmanager
    def start(
        cls,
        sources: Sequence[tuple[str, str, Any]],
        request: Request,
        problem: Problem,
        device: torch.device,
        evidence: Evidence,
        progress: Progress,
        launch_seconds: float = 0,
    ) -> Iterator["Sides"]:
        """Start a side for each (name, role, source), and end them all afterwards."""
        with contextlib.ExitStack() as cleanup:
            if device.type == "cuda":
                if request.command == "bench":  # already: another run's checks disturb timing too
                    cleanup.enter_context(devices.exclusive(device, lambda: progress(WAITING)))
                cleanup.enter_context(torch.cuda.device(device))
            scratch = tempfile.TemporaryDirectory(prefix="harness-min-", ignore_cleanup_errors=True)
            folder = cleanup.enter_context(scratch)
            sides = cls(problem, device, Path(folder), progress)
            cleanup.callback(sides._close, evidence)

            def host(role: str, source: Any) -> _Host:
                runner = functools.partial(
                    Runner, device, role, source, problem.precision == "tf32", launch_seconds
                )
                # A reference in a worker would not be timed as a candidate in this process is.
                if callable(source) or (role == "reference" and not request.isolated):
                    return _InProcess(runner(), device)
                if role == "candidate":
                    runner = functools.partial(_recorded, runner, sides.journal, source.path)
                limits = (request.timeout, progress, folder)
                # A guess, which only ever costs or saves time.
                backward = problem.backward or b"requires_grad" in problem.script.content
                return pool.Worker(runner, source, device, *limits, backward)

            for name, role, source in sources:
                sides.all.append(
                    Side(name, role, source, functools.partial(host, role, source), sides)
                )
            yield sides

    def make_room(self, sides: Sequence[Side] = (), keep: Side | None = None) -> None:
        """Where the problem is a large part of the GPU, have the judge and `sides` give back their
        cached memory; where little is free, the judge. `keep` holds on to its last outputs."""
        if self._device.type == "cuda":
            total = torch.cuda.get_device_properties(self._device).total_memory
            if self.inbox.handle.nbytes + self.outbox.handle.nbytes > total * _LARGE_SHARE:
                torch.cuda.empty_cache()
                for side in sides:
                    side.host.call(Runner.release, side is keep)
            elif torch.cuda.memory_reserved(self._device) > total * _LARGE_SHARE:
                if torch.cuda.mem_get_info(self._device)[0] < total * _SPARE_SHARE:
                    torch.cuda.empty_cache()

    def _close(self, evidence: Evidence) -> None:
        with contextlib.ExitStack() as cleanup:  # runs backwards, and to the end whatever happens
            for part in (self.inbox, self.outbox, *(side.host for side in self.all)):
                cleanup.callback(part.close)
            for side in self.all:
                cleanup.callback(side.host.dismiss)
            evidence.log = self.candidate.host.log() if self.all else ""
            evidence.files |= files.recorded_in(self.journal)
            if warning := self.inbox.warning or self.outbox.warning:
                evidence.warn(warning)


def _recorded(create: Callable[[], Runner], journal: Path, script: Path) -> Runner:
    runner = create()
    files.record_into(journal, script)
    return runner


@contextlib.contextmanager
def blaming(side: Side, context: str = "") -> Iterator[None]:
    """Say where a refusal arose, and never hold another side's failure against the candidate."""
    try:
        yield
    except Refusal as refusal:
        message = f"{context}: {refusal}" if context else str(refusal)
        if mismatch := refusal.mismatch:
            missing, stale = side.loaded.missing[:4], side.loaded.stale[:4]
            if missing and side.parameters.isdisjoint(side.loaded.missing):
                # It may be a fixed table, which a kernel is free to work out for itself.
                mismatch.likely_cause += (
                    f" It also has no buffer named {', '.join(missing)}; if that starts as a "
                    "constant, the judge has randomised it."
                )
            elif missing and refusal.reason != "wrong_gradient":
                mismatch.likely_cause = (
                    f"it has no parameter named {', '.join(missing)}. The judge "
                    "randomises the reference's parameters and copies them by name."
                )
            elif stale and refusal.reason == "wrong_values":
                mismatch.likely_cause += (
                    f" If __init__ computes {', '.join(stale)} from parameters, do that "
                    "on the first call instead: the judge loads new parameters after __init__."
                )
            message += f"\nLikely cause: {mismatch.likely_cause}"
        culprit = Culprit(side.name, refusal.reason, message)
        if side.role == "candidate":
            raise Refusal(refusal.reason, message, refusal.mismatch, culprit) from None
        if REASONS[refusal.reason][0] != "fail":
            raise Refusal(refusal.reason, f"{side.name}: {message}", None, culprit) from None
        reasons = {"rival": "rival_failed", "reference": "broken_problem"}
        message = f"{side.name} failed ({refusal.reason}). {message}"
        raise Refusal(reasons.get(side.role, "environment"), message, None, culprit) from None
