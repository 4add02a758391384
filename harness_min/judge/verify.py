"""The correctness check: every kind of input at the main shape, then the extra shapes."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch

from harness_min.backends.internals import pytree
from harness_min.judge.compare import TOLERANCES, Expected
from harness_min.judge.reference import Reference
from harness_min.judge.session import Answer, Case, Session, blaming
from harness_min.judge.side import Side, field
from harness_min.judge.trials import KINDS, Trial, derive, is_float
from harness_min.judge.verdict import Refusal, TrialRecord, Verdict

ALLOW_ADVICE = "Pass --allow-library if that is what you mean to measure."
TIMED_CAUSE = (
    "the same kind of input passed when it was not timed. Does a kernel run on a stream that does "
    "not wait for the current one, or does the code act differently after some calls?"
)


class Verifier:
    """Checks the candidate, `sides[0]`, and its rivals. It writes what it sees into `verdict`."""

    def __init__(
        self,
        session: Session,
        sides: list[Side],
        verdict: Verdict,
        seed: int,
        allow_library: bool,
        progress: Callable[[str], None],
    ) -> None:
        self._session, self._sides, self._verdict, self._seed = session, sides, verdict, seed
        self._allow_library, self._progress = allow_library, progress
        self._evidence: list[dict[str, Any]] = []
        self._windows: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._scales: list[float] = []  # of each output, at the main shape on ordinary inputs
        self._compared = False  # whether any output had an element
        self.uses_library = False
        self.signed: Trial | None = None  # the signed trial, in a form that the reference survives

    def run(self, main: Case) -> None:
        self._build(main)
        for kind in KINDS:
            trial = self._trial(main, Trial(kind, derive(self._seed, kind)), kind)
            self.signed = trial if kind == "signed" else self.signed
        problem = main.reference.problem
        if not self._compared and not self._allow_library:
            raise problem.broken("has only empty outputs at this size, so no kernel can be judged.")
        with blaming(self._sides[0]):
            self._require_kernel()
        self._warn_if_weak()
        for number, shape in enumerate(problem.extra_shapes, 1):
            case = Case(number, Reference(problem.resized(shape), self._session.device, self._seed))
            self._build(case)
            seed = derive(self._seed, "extra", number)
            if not self._trial(case, Trial("signed", seed), "extra"):
                self._trial(case, Trial("given", seed), "extra")
        self._trial(main, Trial("given", derive(self._seed, "unwatched")), "given", watch=False)

    def _build(self, case: Case) -> None:
        for side in self._sides:
            self._progress(f"Building {side.name}")
            with blaming(side):
                self._session.build(side, case)

    def _trial(self, case: Case, wanted: Trial, hint: str, watch: bool = True) -> Trial | None:
        """Run the first form of a trial on which the reference holds, and return that form."""
        for trial in wanted.milder():
            self._progress(f"Trial {len(self._verdict.trials) + 1}: {trial.name}")
            try:
                answer = self._session.answer(case, inputs := case.draw(trial))
            except Refusal:
                if trial.kind == "given":
                    raise
                continue  # the reference itself rejects such values
            if not self._verdict.trials:
                self._require_repeatable(case, trial, answer)
            if trial.kind == "given" and not answer.holds:
                self._make_do(answer)
            elif not answer.holds:
                del answer, inputs
                continue
            if case.reference.changes_inputs:
                inputs = case.draw(trial)
            if case.number:
                self._allow_residue(answer, inputs)
            elif trial.kind in ("given", "signed"):
                self._scales = [output.scale for output in answer.outputs]
            self._run(case, trial, inputs, answer, hint, watch)
            return trial
        self._warn(f"The reference does not hold on {wanted.kind} inputs; that trial was skipped.")
        return None

    def _run(
        self, case: Case, trial: Trial, inputs: list[Any], answer: Answer, hint: str, watch: bool
    ) -> None:
        tensors = [x for x in pytree.tree_leaves(inputs) if torch.is_tensor(x)]
        name = trial.name + (", extra shape" if case.number else "" if watch else ", as if timed")
        record = TrialRecord(name, [tuple(x.shape) for x in tensors], passed=False)
        self._verdict.trials.append(record)
        shapes = ", ".join(map(str, record.shapes))
        context = f"Trial {len(self._verdict.trials)} ({name}; inputs {shapes})"
        output_bytes = sum(output.native.nbytes for output in answer.outputs)
        if self._verdict.bytes_moved is None:
            state = case.reference.model.state_dict().values()
            self._verdict.bytes_moved = output_bytes + sum(x.nbytes for x in [*tensors, *state])
        for side in self._sides:
            with blaming(side, context):
                offered = self._session.offer(inputs)
                self._session.make_room([])
                reply = self._session.ask(side, case, offered, watch)
                try:
                    error = self._session.verify(side, case, trial, offered, reply, answer, hint)
                except Refusal as refusal:
                    raise refusal if watch else when_timed(refusal) from None
                if side.role == "candidate":
                    if watch:
                        self._note(reply, answer)
                    record.passed, record.error = True, error
                self._session.make_room([side])
        if not case.number:
            self._windows.append(_window(answer.outputs[0]))

    def _note(self, reply: dict[str, Any], answer: Answer) -> None:
        evidence = {
            "origin": field(reply, "origin", str),
            "launched": field(reply, "launched", bool),
        }
        self._evidence.append(evidence)
        self._compared |= any(output.truth.numel() for output in answer.outputs)
        self.uses_library |= field(reply, "library", bool)
        names = [*self._verdict.kernels, *map(str, field(reply, "kernels", list))]
        self._verdict.kernels = list(dict.fromkeys(names))
        if not self._allow_library and evidence == {"origin": "library", "launched": False}:
            swallowed = field(reply, "swallowed", str)
            why = (
                f"A launch failed, and the error was caught: {swallowed}"
                if swallowed
                else ALLOW_ADVICE
            )
            raise Refusal("no_kernel", f"No custom kernel ran; torch computed the result. {why}")

    def _require_kernel(self) -> None:
        """A trial can mislead, as when a ReLU after a library call meets no negative value."""
        origins = Counter(seen["origin"] for seen in self._evidence)
        if self._allow_library or 0 < origins["kernel"] >= origins["library"] / 2:
            return
        if any(seen["launched"] for seen in self._evidence):
            raise Refusal(
                "unused_kernel",
                "A custom kernel ran, but the result is torch's: the kernel's work is thrown "
                f"away, or it only copies. {ALLOW_ADVICE}",
            )
        raise Refusal("no_kernel", f"No custom kernel ran. {ALLOW_ADVICE}")

    def _make_do(self, answer: Answer) -> None:
        """The reference is shaky on the problem's own inputs, which cannot be skipped."""
        if all(output.accurate for output in answer.outputs):
            self._warn("The reference gives NaN or overflows on the problem's own inputs.")
            return
        for output in answer.outputs:
            if not output.accurate:
                output.floor = 4 * output.native_error
        self._warn("The reference is far from its own float64 result, so the bound is loose.")

    def _allow_residue(self, answer: Answer, inputs: list[Any]) -> None:
        """At an extra shape an output may be all zeros, as the range of one value is. It then has
        no scale, yet a fused multiply-add leaves a rounding error where the terms cancel."""
        for output, scale in zip(answer.outputs, self._scales, strict=False):
            if not output.scale:
                floats = [x for x in pytree.tree_leaves(inputs) if is_float(x) and x.numel()]
                largest = max((x.double().abs().max().item() for x in floats), default=math.inf)
                least, _ = TOLERANCES["fp64" if output.precision == "fp64" else "fp32"]
                output.floor = max(output.floor, least * min(scale, largest))

    def _require_repeatable(self, case: Case, trial: Trial, answer: Answer) -> None:
        again = case.reference.native(case.draw(trial))
        for output, second in zip(answer.outputs, again, strict=True):
            if tuple(second.shape) != output.shape or output.judge(second)[0] is not None:
                raise case.reference.problem.broken(
                    "gives different outputs for the same inputs, so nothing can match it. "
                    "Does forward() draw random numbers, or keep state?"
                )

    def _warn_if_weak(self) -> None:
        lows, highs = zip(*self._windows, strict=True)
        if len({len(low) for low in lows}) == 1:
            if (torch.stack(lows).amax(0) <= torch.stack(highs).amin(0)).all():
                self._warn("The problem is weak: one fixed output would pass every trial.")

    def _warn(self, warning: str) -> None:
        if warning not in self._verdict.warnings:
            self._verdict.warnings.append(warning)


def when_timed(refusal: Refusal) -> Refusal:
    """Recast wrong values in a timed call, given that the checked calls were right."""
    if refusal.mismatch:
        refusal.reason, refusal.mismatch.likely_cause = "wrong_when_timed", TIMED_CAUSE
    return refusal


def _window(output: Expected) -> tuple[torch.Tensor, torch.Tensor]:
    """Return roughly the lowest and highest values that would pass, at some positions."""
    truth = output.truth[:: len(output.truth) // 1024 | 1].double().cpu()
    bound = output.tolerance * (truth.abs() + output.scale) + output.floor
    return truth - bound, truth + bound
