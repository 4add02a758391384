"""Try a candidate beyond what its problem declares. It may refuse, but not be silently wrong.

A wrong result or a stray access there ends the run. An error that a caller would see is a limit,
which the verdict lists.
"""

import functools
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from harness_min.backends.internals import pytree
from harness_min.backends.tensors import checksum, tensors_in
from harness_min.judge import gradients, layouts, memory, names, render, timing, values
from harness_min.judge.answers import AnswerKey
from harness_min.judge.cases import Case
from harness_min.judge.evidence import Evidence
from harness_min.judge.inputs import Draw, derive
from harness_min.judge.neighbours import Explorer, Neighbour, Outcome
from harness_min.judge.outline import outline
from harness_min.judge.reference import Reference
from harness_min.judge.request import Request
from harness_min.judge.script import Script
from harness_min.judge.sides import Sides
from harness_min.judge.sizes import Size, Sizes
from harness_min.judge.verdict import REASONS, Limit, Refusal

_LOUD = ("exception", "build_failed", "bad_launch", "crash")
_STRAY = re.compile("Segmentation fault|Bus error")
_CONTEXT_LOST = re.compile("CUDA.error|CUDA_ERROR|Triton Error|device-side assert")
_NOT_ABOUT_THE_CASE = ("timeout", "tampering", "forged_reply")
_SIZE_HINT = "it is right only at the declared size. Check tails, padding and fixed numbers."
_LAYOUT_HINT = (
    "a stride or an offset is assumed. Mind that empty_like copies a transposed input's strides, "
    "and that writing to x.contiguous() may write to a copy."
)
_UPSTREAM_HINT = (
    "it takes the upstream gradient to be contiguous. Autograd hands over views, and after a sum "
    "one whose stride is 0. Call .contiguous() on it."
)
_INTERRUPTED_HINT = (
    "the gradients are right unless another call comes before the backward pass, as when a layer "
    "is used twice. That call overwrote what this one saved: keep it in a new tensor, in ctx."
)
SIZE_ADVICE = (
    "The problem does not declare this size, but a caller would get no error there. Handle it, or "
    "refuse it with an assert in forward(). If the size never changes, put fixed_shape = True in "
    "the problem, or pass --as-declared."
)
_LAYOUT_ADVICE = (
    "The problem does not declare this layout, but a caller would get no error there. Handle it, "
    "by its strides or with .contiguous(), or refuse it, as with assert x.is_contiguous(). If the "
    'layout never changes, put layouts = "contiguous" in the problem, or pass --as-declared.'
)


class NextDoor:
    """`run_trial` tries one case, and says whether the reference had an answer to it."""

    def __init__(
        self,
        request: Request,
        source: Any,
        key: AnswerKey,
        sides: Sides,
        evidence: Evidence,
        run_trial: Callable[[Case], bool],
    ) -> None:
        self._request, self._source, self._key, self._sides = request, source, key, sides
        self._evidence, self._run_trial = evidence, run_trial
        self._problem, self._device = key.main.problem, key.main.device
        self._attempts = 0
        # If the candidate's last model kept something from a call: its names, and how it was built.
        self._kept: list[str] = []
        self._recipe: object = None
        # The shapes at which a backward pass that nobody asked for holds. The main shape is {}.
        self._backward_holds: list[Mapping[str, Any]] = []
        if (found := outline(self._problem)) is None:
            raise self._problem.broken("fails in get_inputs() when that is called again.")
        self._outline = found

    def run(self, timed_shapes: Sequence[Case] = ()) -> None:
        """Those of `timed_shapes` that had to be cut down for a CPU have not been tried yet."""
        for case in timed_shapes:
            if not case.declared:
                self._attempt(case, f"a timed shape, shrunk ({render.describe(case.sizes)})")
        self._gradients([case.sizes for case in timed_shapes if case.declared])
        self._values()
        problem, not_tried = self._problem, self._evidence.not_tried
        if self._request.as_declared:
            not_tried.append("other sizes and layouts (--as-declared)")
            return
        if problem.fixed_shape:
            not_tried.append("other sizes (the problem has a fixed shape)")
        if problem.layouts == "contiguous":
            not_tried.append("other layouts (the problem rules them out)")
        explorer = None
        if not (problem.fixed_shape and problem.layouts == "contiguous"):
            explorer = self._explorer()
            explorer.other_sizes()
        self._nan(explorer.smallest if explorer else {})
        if explorer and problem.layouts != "contiguous":
            # A misaligned load would cost the caller's own process its GPU.
            risky = self._device.type == "cuda" and not self._request.isolated
            not_tried += ["offset inputs (the candidate is not isolated)"] * risky
            try:
                explorer.other_layouts([x for x in layouts.LAYOUTS if not (risky and x.misaligns)])
            finally:  # a failed layout is tried again without it, but the record ends at the fault
                trials = self._evidence.trials
                if trials[-1].passed and not trials[-2].passed:
                    del trials[-1]

    def time_backward(self, shapes: list[dict[str, Any]]) -> None:
        """Time a backward pass that nobody asked for. Only a wrong result there ends the run."""
        evidence, candidate = self._evidence, self._sides.candidate
        for sizes in shapes or [{}]:
            if sizes not in self._backward_holds:
                continue
            name = f"timing backward at {render.describe(sizes)}"
            try:
                with candidate.own_timeout():
                    timed = timing.with_backward(self._request, sizes, self._key, self._sides)
                evidence.with_backward.append(timed)
            except torch.OutOfMemoryError:
                evidence.not_tried.append(f"{name} (out of memory)")
            except Refusal as refusal:
                error = _error_alone(refusal)
                loud = refusal.reason in (*_LOUD, "timeout") and not _STRAY.search(error)
                if REASONS[refusal.reason][0] == "fail" and not loud:
                    raise
                evidence.not_tried.append(f"{name} ({error})")
                self._recover(refusal)

    def _gradients(self, timed_shapes: list[Mapping[str, Any]]) -> None:
        """Try a backward pass that nobody asked for, and upstream gradients that are views."""
        main, side = self._key.main, self._sides.candidate
        draw = Draw("given", derive(self._request.seed, "backward"))
        case = Case("backward", draw, declared=False, backward=True)
        if not main.backward:
            try:
                with side.own_timeout():
                    if not side.defines_backward(lambda: main.draw(case)):
                        return
            except Refusal as refusal:  # it cannot even go forward with gradients on
                if refusal.reason == "timeout":
                    raise
                self._recover(refusal)
                return
            if self._attempt(case, "gradients") != "held":
                return
            self._backward_holds.append({})
            for sizes in [*self._problem.extra_shapes, *timed_shapes]:
                name = f"gradients ({render.describe(sizes)})"
                if self._attempt(replace(case, sizes=sizes), name) == "held":
                    self._backward_holds.append(sizes)
        for layout in gradients.UPSTREAM_LAYOUTS:
            name, draw = f"a {layout} upstream gradient", Draw("given", derive(draw.seed, layout))
            case = replace(case, name=name, draw=draw, upstream=layout, hint=_UPSTREAM_HINT)
            if layout == "broadcast" and not main.habits.state:
                self._attempt_interrupted(case)
            else:
                self._attempt(case, name)

    def _attempt_interrupted(self, case: Case) -> None:
        """Also call the model again before the backward pass. One trial serves for both, and is
        taken apart only if it fails."""
        trials = len(self._evidence.trials)
        try:
            self._attempt(replace(case, interrupted=True), case.name)
        except Refusal as refusal:
            if refusal.reason != "wrong_gradient":
                raise
            del self._evidence.trials[trials:]
            self._attempt(case, case.name)
            name = "another call before backward"
            alone = replace(case, name=name, upstream="", hint=_INTERRUPTED_HINT, interrupted=True)
            self._attempt(alone, name)
            raise

    def _values(self) -> None:
        if not self._outline.draws_floats:
            return
        for kind in values.OWN_TRIALS:
            if kind == values.ZERO_ROWS and values.MINUS_INFINITY in self._evidence.held:
                continue  # what survives -inf takes no scale from its rows, so save the call
            special, draw = values.SPECIALS[kind], Draw(kind, derive(self._request.seed, kind))
            if special.non_finite and self._problem.finite_inputs:
                self._evidence.not_tried.append(f"{kind} (the problem's inputs are finite)")
            elif (
                self._attempt(Case("", draw, declared=False, hint=special.hint), kind) == "skipped"
            ):
                self._evidence.not_tried.append(f"{kind} (the reference has no answer there)")

    def _explorer(self) -> Explorer:
        sizes = Sizes(self._problem, self._outline, look=not self._problem.fixed_shape)
        free = [size for size in sizes.free if self._can_be_told(size, sizes)]
        not_tried = self._evidence.not_tried
        not_tried += [f"other values of {name} ({why})" for name, why in sizes.fixed.items()]
        if not (self._problem.fixed_shape or free or sizes.fixed):
            not_tried.append("other sizes (the problem has none at module level)")
        return Explorer(sizes, free, self._device, self._neighbour, self._has_cached, not_tried)

    def _can_be_told(self, size: Size, sizes: Sizes) -> bool:
        """Whether this candidate would learn of the size's new value, as the reference does."""
        if isinstance(self._source, Script):
            # A copy of the reference reads the same name in its own file, which is not resized.
            if size.read_as and (shared := size.read_as & self._candidate_reads):
                sizes.fixed[size.name] = f"both models read {min(shared)} from their own files"
        elif size.constructs and not isinstance(self._source, type):
            sizes.fixed[size.name] = "the candidate is no class, so it cannot be built for them"
        return size.name not in sizes.fixed

    @functools.cached_property
    def _candidate_reads(self) -> frozenset[str]:
        return names.read_by_model(self._source.content).all

    def _neighbour(self, neighbour: Neighbour) -> Outcome:
        self._attempts += 1
        seed, layout = derive(self._request.seed, "next door", self._attempts), neighbour.layout
        turn = self._attempts if self._outline.fewest_drawn else None
        draw = Draw(neighbour.values, seed, turn=turn, highest=neighbour.longest)
        hint = _LAYOUT_HINT if layout else _SIZE_HINT
        case = Case(neighbour.name, draw, neighbour.sizes, False, neighbour.arrange, hint)
        case = replace(case, backward=bool(self._backward_holds))
        # Alignment is a customary precondition, and a GPU always reports its breach.
        also_loud = ("misaligned_access",) if layout and layout.misaligns else ()
        used = not layout and self._carry_over(neighbour.sizes)
        try:
            outcome = self._attempt(case, neighbour.name, also_loud)
            if used and outcome == "declined":  # that must not shield what a new model does there
                self._sides.candidate.carry_over(None)
                used, outcome = False, self._attempt(case, neighbour.name, also_loud)
        except Refusal as refusal:
            if REASONS[refusal.reason][0] != "fail" or refusal.reason in _NOT_ABOUT_THE_CASE:
                raise
            reason = "wrong_in_other_layout" if layout else "wrong_at_other_size"
            kept = ", ".join(f"self.{name}" for name in self._kept[:4])
            note = f"This model was last called at another size, and kept {kept} from then.\n"
            message = f"{refusal}\n{note * used}{_LAYOUT_ADVICE if layout else SIZE_ADVICE}"
            raise Refusal(reason, message, refusal.mismatch, refusal.culprit) from None
        self._kept = []
        # Where the reference itself keeps something, it may well be good for one size only.
        if outcome == "held" and not (layout or self._key.main.habits.marks):
            self._kept = self._sides.candidate.kept()
            self._recipe = self._kept and _recipe(self._key.reference(neighbour.sizes))
        return outcome

    def _has_cached(self) -> bool:
        return bool(self._kept and self._recipe)

    def _carry_over(self, sizes: Mapping[str, Any]) -> bool:
        """A caller does not build a new model for each batch. So where a new one would start out
        the same, go on with the last, and whatever it has cached for the last size."""
        if not self._has_cached():
            return False
        try:
            reference = self._key.reference(sizes)
        except Refusal:  # the attempt will say why
            return False
        if same := reference is not self._key.main and _recipe(reference) == self._recipe:
            self._sides.candidate.carry_over(reference)
        return same

    def _attempt(self, case: Case, name: str, also_loud: tuple[str, ...] = ()) -> Outcome:
        evidence = self._evidence
        trials = len(evidence.trials)
        try:
            with (
                self._sides.candidate.own_timeout(),
                # torch warns of the judge's own choices, such as the variance of an empty row.
                warnings.catch_warnings(action="ignore", category=UserWarning),
            ):
                if not self._run_trial(case):
                    return "skipped"
        except torch.OutOfMemoryError:
            evidence.not_tried.append(f"{name} (out of memory)")
        except Refusal as refusal:
            reason, error = refusal.reason, _error_alone(refusal)
            if reason == "broken_problem":
                del evidence.trials[trials:]
                return "skipped"
            by_choice = reason == "unsupported" and ": raise " in error  # in its own code
            if by_choice or (reason in (*_LOUD, *also_loud) and not _STRAY.search(error)):
                evidence.limits.append(Limit(name, error))
            elif reason == "out_of_memory" or REASONS[reason][0] == "unknown":
                evidence.not_tried.append(f"{name} ({error})")
            else:
                raise
            self._recover(refusal)
        else:
            evidence.held.append(name)
            return "held"
        del evidence.trials[trials:]
        return "declined"

    def _recover(self, refusal: Refusal) -> None:
        memory.let_go(refusal)
        lost = refusal.reason in ("misaligned_access", "out_of_bounds")
        lost = self._device.type == "cuda" and (lost or bool(_CONTEXT_LOST.search(str(refusal))))
        if self._request.isolated and (lost or refusal.reason in ("crash", "timeout")):
            self._sides.candidate.restart()

    def _nan(self, sizes: dict[str, Any]) -> None:
        """Say whether a NaN in the input reaches the output. Either is allowed."""
        problem, side = self._problem, self._sides.candidate
        if problem.finite_inputs or problem.input_domain or not self._outline.draws_floats:
            return
        case = Case(
            "", Draw(values.ONE_NAN, derive(self._request.seed, "NaN")), sizes, declared=False
        )
        try:
            reference = self._key.reference(sizes)
            question = reference.draw(case)
            parts = reference.answer(question).expected
            expected = {part: x for part, x in parts.items() if part.kind == "output"}
        except Refusal:
            return
        wanted = [output.native.isnan() for output in expected.values()]
        if not any(x.isnan().any() for x in tensors_in(question.drawn.inputs)) or not any(
            mask.any() for mask in wanted
        ):
            return
        try:
            with side.own_timeout():
                side.call(question)
                actual = [x.reshape(-1).isnan() for x in side.fetch(expected).values()]
        except Refusal as refusal:  # even a loop that NaN never ends is not held against it
            self._evidence.nan = "raises"
            self._recover(refusal)
        else:
            kept = all(got[mask].all() for got, mask in zip(actual, wanted, strict=True))
            self._evidence.nan = "propagates" if kept else "lost"


def _recipe(reference: Reference) -> object:
    """Digest what a candidate's model is built from, or None if that cannot be compared."""
    arguments = pytree.tree_leaves(reference.init_inputs)
    if not all(isinstance(x, int | float | str | torch.dtype | None) for x in arguments):
        return None
    state = tensors_in(dict(reference.model.state_dict()))
    return arguments, [(x.shape, checksum(x)) for x in state]


def _error_alone(refusal: Refusal) -> str:
    """Cut a message down to the error and the line that raised it."""
    lines = re.sub(r"^Trial \d+ \(.*?; inputs .*?\): ", "", str(refusal)).splitlines() or [""]
    is_place = len(lines) > 1 and re.match(r"\s+\S.*:\d+: ", lines[-1])
    return f"{lines[0][:200]} at {lines[-1].strip()[:200]}" if is_place else lines[0][:200]
