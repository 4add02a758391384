"""Refuse a problem that is too large for a CPU before anything is allocated."""

import contextlib
import shlex
from typing import Any

import torch

from harness_min.backends.internals import pytree
from harness_min.judge.problem import Problem
from harness_min.judge.verdict import Refusal

LIMIT = 2**25  # elements, over inputs, parameters and outputs
COMFORTABLE = 2**18  # what an emulated kernel gets through in a second or so


def require_fit(problem: Problem) -> None:
    elements = _elements(problem)
    if elements is None or elements <= LIMIT:
        return
    smaller = _shrink(problem, elements)
    flags = " ".join(f"--set {shlex.quote(f'{name}={value}')}" for name, value in smaller.items())
    raise Refusal(
        "too_large_for_cpu",
        f"The problem has {elements:,} elements, and the limit without a GPU is {LIMIT:,}. "
        + (f"Shrink it with: {flags}" if smaller else "It has no module-level size to shrink."),
    )


def _elements(problem: Problem, must_run: bool = False) -> int | None:
    """Count on the meta device, which has shapes and no data. None if that cannot tell."""
    tensors: list[Any] = []
    try:
        with torch.device("meta"), torch.no_grad():
            tensors += (inputs := problem.module.get_inputs())
            model = problem.module.Model(*problem.module.get_init_inputs()).eval()
            tensors += [*model.state_dict().values()]
            # Meta arithmetic takes a second to import, and small inputs make no huge output.
            if must_run or _count(tensors) > COMFORTABLE:
                tensors.append(model(*inputs))
    except Exception:  # values are needed, or the problem is broken, which the real run reports
        if must_run or not tensors:
            return None
    return _count(tensors)


def _count(values: list[Any]) -> int:
    return sum(x.numel() for x in pytree.tree_leaves(values) if isinstance(x, torch.Tensor))


def _shrink(problem: Problem, elements: int) -> dict[str, Any]:
    """Halve the largest size that helps and leaves the model runnable, again and again."""
    must_run = _elements(problem, must_run=True) is not None
    chosen: dict[str, Any] = {}
    while elements > COMFORTABLE:
        sizes = problem.resized(chosen).sizes()
        for name in sorted(sizes, key=lambda name: -_largest(sizes[name])):
            attempt = chosen | {name: _halved(sizes[name])}
            with contextlib.suppress(Refusal):
                count = _elements(problem.resized(attempt), must_run)
                if count is not None and count < elements:
                    chosen, elements = attempt, count
                    break
        else:
            break
    return chosen


def _largest(size: Any) -> int:
    return int(max(size) if isinstance(size, tuple) else size)


def _halved(size: Any) -> Any:
    if isinstance(size, tuple):
        return tuple(max(1, n // 2) if n == max(size) else n for n in size)
    return max(1, size // 2)
