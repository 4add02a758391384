"""Shrink a problem that is too large for a CPU, before anything is allocated.

The same file always gets the same sizes. They are halved, so a power of two stays one.
"""

import contextlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from harness_min.judge.outline import Outline, outline
from harness_min.judge.problem import Problem
from harness_min.judge.sizes import Size, Sizes
from harness_min.judge.verdict import Refusal

LIMIT = 2**25  # elements of inputs, parameters and the largest result: 1 GB with float64 copies
COMFORTABLE = 2**16  # what an emulated kernel gets through in a fraction of a second

_MOST_MULTIPLICATIONS = 2**33  # more would keep the float64 reference alone busy for minutes
# Past either of these, an emulated kernel's trials together take half a minute or more.
_SLOW_ELEMENTS, _SLOW_MULTIPLICATIONS = 2**21, 2**26
_MULTIPLICATIONS_PER_ELEMENT = 64  # roughly what costs an emulator as much as moving one element
_SURELY_SMALL = 2**17  # elements; with fewer, only an outer product or the like is slow
_MUCH = 64  # times smaller, so that one or two more tries find a size that can be emulated
STRUCTURAL = 7  # up to here a number is a window, a stride or the colours, more than a size
_LEAST_GAIN = 0.02  # beside fixed weights, a halving that saves less only makes the problem a toy
_SMALLEST_GROUP = 8  # channels; a norm over fewer hardly depends on its input
_ANY_SIZE = re.compile(r"\b(Syntax|Indentation|Name|Import|ModuleNotFound|Attribute|Type)Error\b")
_SIZE_MISTAKES = (
    *("wrong_values", "wrong_shape", "unwritten_output"),
    *("out_of_bounds", "misaligned_access", "no_kernel"),
)
_THIS_SIZE = re.compile(r"power of (2|two)|>= \d+|static.assert|AssertionFailure", re.IGNORECASE)


class WantsRealSize(Exception):
    """The candidate refuses a problem that was shrunk only to save time. Judge it again whole."""


class WantsSmaller(Exception):
    """The candidate's kernels do far more work than the problem's size suggested."""

    def __init__(self, smaller: "Fit") -> None:
        self.smaller = smaller


@dataclass(frozen=True)
class Fit:
    problem: Problem
    shrunk: dict[str, Any] = field(default_factory=dict)  # the size that each name had before
    long_offsets: bool = False  # whether only the real size has offsets that need 64 bits
    optional: bool = False  # whether the real size would fit too, and only be slow
    patient: bool = False  # whether these sizes stay, even if a kernel turns out to be slow

    def launch_seconds(self, timeout: float) -> float:
        """How long one emulated launch may take. Over a seventh of the timeout, not even the basic
        trials could finish. While smaller sizes are an option, all should, on a busy machine."""
        return timeout / (7 if self.patient else 150)

    @contextlib.contextmanager
    def excusing(self, as_declared: bool) -> Iterator[None]:
        """Do not fail a candidate for a size that the judge chose, and that it may refuse."""
        try:
            yield
        except Refusal as refusal:
            reason, message = refusal.reason, str(refusal)
            if reason == "too_large_for_cpu" and not self.patient:
                smaller = self._much_smaller()
                raise (WantsSmaller(smaller) if smaller else WantsRealSize()) from None
            if reason == "build_failed":
                excused = bool(_THIS_SIZE.search(message))
            elif reason in ("exception", "bad_launch"):
                excused = not _ANY_SIZE.search(message)
            else:
                excused = (as_declared or self.problem.fixed_shape) and reason in _SIZE_MISTAKES
            if self.shrunk and self.optional and (excused or reason == "no_kernel"):
                raise WantsRealSize from None
            if not (self.shrunk and excused):
                raise
            message += "\nAt the real size it may be right. That needs a GPU."
            raise Refusal("needs_full_size", message, refusal.mismatch, refusal.culprit) from None

    def _much_smaller(self) -> "Fit | None":
        """Shrink on, if any size can."""
        if not (found := outline(self.problem, call=True)):
            return None
        sizes = Sizes(self.problem, found)
        free = [size for size in sizes.free if not size.read_as]
        overrides = sizes.overrides(shrink(sizes, free, cost(found) // _MUCH)[0])
        if not overrides:
            return None
        shrunk = {name: getattr(self.problem.module, name) for name in overrides} | self.shrunk
        return Fit(self.problem.resized(overrides), shrunk, self.long_offsets, optional=True)


def fit(problem: Problem, device: torch.device, patient: bool = False) -> Fit:
    """Return the problem as this device should run it: on a GPU, always as it is.

    If `patient`, or if its author or the user chose sizes, it is shrunk only where it cannot run.
    """
    if device.type != "cpu":
        return Fit(problem)
    patient = patient or bool(problem.cpu_shape or problem.overrides)
    fitted = replace(_fit_to_cpu(problem, patient, set(problem.overrides)), patient=patient)
    is_smaller = fitted.problem.overrides != problem.overrides
    return replace(fitted, long_offsets=is_smaller and _has_long_offsets(problem))


def fit_shape(problem: Problem, sizes: dict[str, Any], device: torch.device) -> Fit:
    """Fit one of the timed shapes. Those were chosen for a GPU, so a slow one is shrunk too."""
    resized = problem.resized(sizes)
    if device.type != "cpu" or all(getattr(problem.module, k) == n for k, n in sizes.items()):
        return Fit(resized)
    return _fit_to_cpu(resized, patient=False, chosen=set(sizes))


def _has_long_offsets(problem: Problem) -> bool:
    if problem.bytes_moved is not None and problem.bytes_moved < 2**31:
        return False
    found = outline(problem)
    if found and found.largest <= 2**31 < _most_from_axes(found):
        found = outline(problem, call=True)
    return found is not None and found.largest > 2**31


def _most_from_axes(found: Outline) -> int:
    """Guess how large a result could be, to spare the seconds that meta arithmetic takes to load.

    It is made of the inputs' axes, and may have one of them twice, as attention's scores do.
    """
    shapes = [*found.inputs, *(found.state or [])]
    axes = {length for shape in shapes for length in shape}
    return max(math.prod(axes), max(axes, default=0) ** 2)


def _fit_to_cpu(problem: Problem, patient: bool, chosen: set[str]) -> Fit:
    if problem.cpu_shape:
        problem = problem.resized(problem.cpu_shape | problem.overrides)
    found = outline(problem)
    if not found:
        return Fit(problem)
    if found.elements <= LIMIT and (
        found.elements > _SURELY_SMALL or _most_from_axes(found) > 16 * LIMIT
    ):
        found = outline(problem, call=True) or found
    fits = found.elements <= LIMIT and found.multiplications <= _MOST_MULTIPLICATIONS
    slow = found.elements > _SLOW_ELEMENTS or found.multiplications > _SLOW_MULTIPLICATIONS
    if fits and (patient or not slow):
        return Fit(problem)

    sizes = Sizes(problem, found)
    # First spare what the user set, and what a copy of the reference would read from its own file.
    spared = [size for size in sizes.free if size.name not in chosen and not size.read_as]
    for free in (spared, sizes.free):
        values, smaller = shrink(sizes, free, COMFORTABLE)
        # Sparing a size that was chosen for a GPU must not leave the problem slow.
        still_slow = not patient and chosen and free is spared and smaller.elements > _SLOW_ELEMENTS
        if smaller.elements <= LIMIT and not still_slow:
            overrides = sizes.overrides(values)
            shrunk = {name: getattr(problem.module, name) for name in overrides}
            return Fit(problem.resized(overrides), shrunk, optional=fits)
    reasons = "".join(f" {name} must stay, since {why}." for name, why in sizes.fixed.items())
    raise Refusal(
        "too_large_for_cpu",
        f"The problem has {found.elements:,} elements, the limit without a GPU is {LIMIT:,}, and "
        f"its module-level sizes do not bring it under that.{reasons} Give it a cpu_shape that "
        "does, or use a GPU.",
    )


def shrink(sizes: Sizes, free: list[Size], elements: int) -> tuple[dict[Size, int], Outline]:
    """Halve some of a problem's sizes until it has about so many elements, and still runs."""
    # Running the model at every step is slow, so most of the way is first tried without.
    values, smaller = _halve(sizes, free, {}, sizes.declared, elements, call=False)
    called = sizes.outline(values, call=True)
    if called is None or called.outputs is None:
        declared = sizes.outline({}, call=True)
        if declared is None or declared.outputs is None:  # it needs values at any size
            return values, smaller
        values, called = {}, declared
    return _halve(sizes, free, values, called, elements, call=True)


def halved(
    sizes: Sizes, free: list[Size], values: dict[Size, int], elements: int
) -> dict[Size, int]:
    """Halve on from `values`, counting only inputs and parameters, and never running the model."""
    found = sizes.outline(values)
    return _halve(sizes, free, values, found, elements, call=False)[0] if found else values


def _halve(
    sizes: Sizes,
    free: list[Size],
    values: dict[Size, int],
    current: Outline,
    elements: int,
    call: bool,
) -> tuple[dict[Size, int], Outline]:
    failed: list[dict[Size, int]] = []
    while cost(current) > elements:
        for step in _steps(sizes, free, values):
            if step in failed:
                continue
            found = sizes.outline(values | step, call)
            if not found or not _same_kind(found, current):
                failed.append(step)
            elif cost(found) < (1 - _LEAST_GAIN) * cost(current):
                values, current = values | step, found
                break
        else:
            break
    return values, current


def _steps(sizes: Sizes, free: list[Size], values: dict[Size, int]) -> Iterator[dict[Size, int]]:
    """Propose halvings, the best first."""
    now = {size: values.get(size, size.value) for size in [*free, *sizes.settings]}

    def urgency(size: Size) -> float:
        # Kernels go wrong along a row more than across rows, and emulators pay for each row.
        is_row = size.last and all(len(shape) <= 2 for shape in sizes.declared.inputs)
        return now[size] * (4 if size.leading else 1 / 4 if is_row else 1)

    halvable = [
        size
        for size in sorted(free, key=urgency, reverse=True)
        if now[size] > (3 if size.leading else STRUCTURAL) and now[size] // 2 >= size.least
    ]
    for size in halvable:
        groups = [
            other
            for other in sizes.settings
            if now[other] > _SMALLEST_GROUP and now[size] % now[other] == 0
            if now[size] // now[other] <= _SMALLEST_GROUP
        ]
        tied = [other for other in halvable if now[other] == now[size]]
        for together in ([size, *groups], [*tied, *groups]):
            yield {other: now[other] // 2 for other in together}


def _same_kind(smaller: Outline, larger: Outline) -> bool:
    """Whether it still builds and runs, with no tensor emptied and no axis squeezed away."""

    def kind(found: Outline) -> list[Any]:
        tensors = [*found.inputs, *(found.outputs or [])]
        built = None if found.state is None else all(map(all, found.state))
        return [built, found.outputs is None, *((len(shape), all(shape)) for shape in tensors)]

    return kind(smaller) == kind(larger)


def cost(found: Outline) -> int:
    """Estimate an emulator's work, in elements moved."""
    return found.elements + found.multiplications // _MULTIPLICATIONS_PER_ELEMENT
