"""Get the answer to a case from the reference, and decide how far that can be trusted."""

import math
from collections.abc import Callable

import torch

from harness_min.backends.tensors import tensors_in
from harness_min.judge import values
from harness_min.judge.cases import Case
from harness_min.judge.compare import TOLERANCES, Expected
from harness_min.judge.inputs import Draw, is_float, precision_for
from harness_min.judge.problem import Problem
from harness_min.judge.reference import Answer, Reference
from harness_min.judge.verdict import Refusal


class AnswerKey:
    """It holds the reference at the main shape and at one other, so memory does not add up."""

    def __init__(
        self, problem: Problem, device: torch.device, seed: int, warn: Callable[[str], None]
    ) -> None:
        self.main = Reference(problem, device, seed, warn)
        self.signed: Draw | None = None  # signed values, in a form that the reference survives
        self._other: Reference | None = None
        self._seed, self._warn = seed, warn
        self._scales: list[float] = []  # of each output, at the main shape on ordinary inputs
        self._windows: list[tuple[torch.Tensor, torch.Tensor]] = []

    def reference(self, case: Case) -> Reference:
        problem = self.main.problem
        overrides = problem.overrides | dict(case.sizes)
        if overrides == problem.overrides:
            return self.main
        if not self._other or self._other.problem.overrides != overrides:
            self._other = None
            resized = problem.resized(case.sizes)
            self._other = Reference(resized, self.main.device, self._seed, self._warn)
        return self._other

    def answer(self, wanted: Case) -> tuple[Case, Answer] | None:
        """Return the first form of a case on which the reference holds, with its answer."""
        reference = self.reference(wanted)
        for case in wanted.forms():
            must_hold = case.declared and case.draw.kind == "given"
            drawn = None  # frees the last form's inputs
            try:
                drawn = reference.draw(case)
                if case.draw.kind == values.MINUS_INFINITY and not values.has_runs(drawn.inputs):
                    continue
                answer = reference.answer(drawn)
            except Refusal:
                if must_hold:
                    raise
                continue  # the reference itself rejects such values
            if not self._windows:
                self._require_repeatable(answer)
            if must_hold and not answer.holds:
                self._make_do(answer)
            elif not answer.holds:
                del answer
                continue
            if case.draw.kind in (values.FAR_MEAN, values.MINUS_INFINITY):
                precision = precision_for(drawn.inputs, reference.problem)
                if not values.make_allowance(case.draw.kind, answer.outputs, precision):
                    continue
            elif case.sizes:
                self._allow_residue(answer)
            elif not case.name:
                self._remember(case, answer)
            return case, answer
        if wanted.declared:
            kind = wanted.draw.kind
            self._warn(f"The reference does not hold on {kind} inputs; that trial was skipped.")
        return None

    def warn_if_weak(self) -> None:
        lows, highs = zip(*self._windows, strict=True)
        if len({len(low) for low in lows}) == 1:
            if (torch.stack(lows).amax(0) <= torch.stack(highs).amin(0)).all():
                self._warn("The problem is weak: one fixed output would pass every trial.")

    def _remember(self, case: Case, answer: Answer) -> None:
        self._windows.append(_window(answer.outputs[0]))
        if case.draw.kind in ("given", "signed"):
            self._scales = [output.scale for output in answer.outputs]
        if case.draw.kind == "signed":
            self.signed = case.draw

    def _require_repeatable(self, answer: Answer) -> None:
        again = answer.reference.native(answer.drawn).outputs
        for output, second in zip(answer.outputs, again, strict=True):
            if tuple(second.shape) != output.shape or output.judge(second)[0] is not None:
                raise answer.reference.problem.broken(
                    "gives different outputs for the same inputs, so nothing can match it. "
                    "Does forward() draw random numbers, or keep state?"
                )

    def _make_do(self, answer: Answer) -> None:
        """The reference is shaky on the problem's own inputs, which cannot be skipped."""
        if all(output.accurate for output in answer.outputs):
            self._warn("The reference gives NaN or overflows on the problem's own inputs.")
            return
        for output in answer.outputs:
            if not output.accurate:
                output.floor = 4 * output.native_error
        self._warn("The reference is far from its own float64 result, so the bound is loose.")

    def _allow_residue(self, answer: Answer) -> None:
        """At another shape an output may be all zeros, as the range of one value is. It then has
        no scale, yet a fused multiply-add leaves a rounding error where the terms cancel."""
        for output, scale in zip(answer.outputs, self._scales, strict=False):
            if not output.scale:
                floats = [x for x in tensors_in(answer.drawn.inputs) if is_float(x) and x.numel()]
                largest = max((x.double().abs().max().item() for x in floats), default=math.inf)
                least, _ = TOLERANCES["fp64" if output.precision == "fp64" else "fp32"]
                output.floor = max(output.floor, least * min(scale, largest))


def _window(output: Expected) -> tuple[torch.Tensor, torch.Tensor]:
    """Return roughly the lowest and highest values that would pass, at some positions."""
    truth = output.truth[:: len(output.truth) // 1024 | 1].double().cpu()
    bound = output.tolerance * (truth.abs() + output.scale) + output.floor
    return truth - bound, truth + bound
