"""Keep the other declared shapes within what a CPU gets through.

A benchmark lists dozens of shapes that were sized for a GPU. Emulating them all would run into the
timeout, or out of memory, and neither says anything about the kernel.
"""

from typing import Any

import torch

from harness_min.judge import capacity, render
from harness_min.judge.cases import Case, timed_shape
from harness_min.judge.evidence import Evidence
from harness_min.judge.outline import outline
from harness_min.judge.problem import Problem
from harness_min.judge.verdict import Refusal

_TOTAL = 2**26  # in `capacity.cost`: about a minute of emulation, a fifth of the default timeout
_WORTH_A_CALL = 2**20  # elements; under this, counting the model's work costs more than it saves


def timed_cases(
    shapes: list[dict[str, Any]],
    problem: Problem,
    device: torch.device,
    seed: int,
    evidence: Evidence,
) -> list[Case]:
    """Make a case of each timed shape. One that a CPU must shrink is no longer as declared."""
    found = []
    for sizes in shapes:
        try:
            fitted = capacity.fit_shape(problem, sizes, device)
        except Refusal as refusal:
            if refusal.reason != "too_large_for_cpu":
                raise
            fitted = None
        if not fitted or fitted.shrunk:
            evidence.not_tried.append(f"{render.describe(sizes)} at its real size (it needs a GPU)")
        if fitted:
            shrunk = {name: fitted.problem.overrides[name] for name in fitted.shrunk}
            found.append(timed_shape(sizes | shrunk, seed, declared=not shrunk))
    return found


def affordable(
    plan: list[Case], problem: Problem, device: torch.device, evidence: Evidence
) -> list[Case]:
    """Drop the costliest shapes until the rest fit, and note them as not tried."""
    if device.type != "cpu":
        return plan
    costs = {i: _cost(problem.resized(case.sizes)) for i, case in enumerate(plan) if case.sizes}
    spent, dropped = 0, []
    for i in sorted(costs, key=costs.__getitem__):
        if (spent := spent + costs[i]) > _TOTAL:
            dropped.append(i)
    if dropped:
        smallest = render.describe(dict(plan[dropped[0]].sizes))
        others = f" and {len(dropped) - 1} more" * (len(dropped) > 1)
        evidence.not_tried.append(f"the declared shape {smallest}{others} (too large for a CPU)")
    return [case for i, case in enumerate(plan) if i not in dropped]


def _cost(problem: Problem) -> int:
    found = outline(problem)
    if found and _WORTH_A_CALL < found.elements <= capacity.LIMIT:
        found = outline(problem, call=True)
    if not found:
        return 0  # the trial will say what is wrong with it
    too_large = found.elements > capacity.LIMIT  # for the memory, whatever the time
    return capacity.cost(found) + _TOTAL * too_large
