"""The cases that a candidate is tried on. Each is a recipe, and is drawn when it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from harness_min.judge.inputs import KINDS, Draw, derive
from harness_min.judge.problem import Problem

BASIC = len(KINDS)  # a plan opens with one case for each kind of values, at the main shape

_SHAPE_HINT = "it is right only at the main shape. Check tails, strides and fixed sizes."


@dataclass(frozen=True)
class Case:
    name: str  # what sets it apart, beside its kind of values
    draw: Draw
    sizes: Mapping[str, Any] = field(default_factory=dict)  # overrides; none for the main shape
    declared: bool = True  # False if it lies next door to what the problem declares
    arrange: Callable[[list[Any]], list[Any]] | None = None  # edits the inputs once drawn
    hint: str = ""  # the likely cause, if this case is the first to fail
    watched: bool = True  # False: the call is made exactly as a timed one

    @property
    def title(self) -> str:
        return f"{self.draw.name}, {self.name}" if self.name else self.draw.name

    def forms(self) -> list["Case"]:
        """Return this case, then what to try in its place where the reference does not hold."""
        draws = self.draw.milder()
        if self.sizes and self.draw.kind != "given":  # another shape gets only this one chance
            draws.append(Draw("given", self.draw.seed))
        return [replace(self, draw=draw) for draw in draws]


def plan(problem: Problem, seed: int) -> list[Case]:
    """List every case, in the order in which they are tried."""
    cases = [Case("", Draw(kind, derive(seed, kind))) for kind in KINDS]
    for number, sizes in enumerate(problem.extra_shapes, 1):
        draw = Draw("signed", derive(seed, "extra", number))
        cases.append(Case("extra shape", draw, sizes, hint=_SHAPE_HINT))
    cases.append(Case("as if timed", Draw("given", derive(seed, "unwatched")), watched=False))
    return cases
