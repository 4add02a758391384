"""Find the library's kernels that may solve a captured problem. The judge has the last word."""

from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import torch

from harness_min import kernels
from harness_min.backends.internals import pytree
from harness_min.judge.problem import Problem, construct, seeded

_CPU = torch.device("cpu")
_ROUGHLY = 0.05  # of the output's norm: wider than rounding, far narrower than another operator


def lookalikes(problem: Problem) -> Iterator[Path]:
    """Yield the best kernel of each library operator whose reference gives this one's answers."""
    smallest = min(problem.timed_shapes, key=lambda shape: torch.Size(shape.values()).numel())
    problem = problem.resized(smallest)
    ours = construct(problem.module.Model, problem.init_inputs(0), 0, _CPU)
    with torch.device("meta"):
        shaped = problem.module.get_inputs()
    trains, shapes = _trains(problem.module), _shapes(ours, shaped)
    for operator in kernels.problems():
        theirs, best = Problem(operator).module, kernels.candidates(operator)[-1]
        if theirs.get_init_inputs() or not shapes or shapes != _shapes(theirs.Model(), shaped):
            continue
        if (not trains or _trains(theirs)) and _agree(problem, ours, theirs.Model()):
            yield best


def _trains(module: ModuleType) -> bool:
    with torch.device("meta"):
        inputs = module.get_inputs()
    wanted = any(getattr(x, "requires_grad", False) for x in inputs)
    return wanted or bool(getattr(module, "backward", False))


def _shapes(model: torch.nn.Module, inputs: list[torch.Tensor]) -> list[object]:
    try:
        return [(x.shape, x.dtype) for x in pytree.tree_leaves(model(*inputs))]
    except Exception:  # most operators do not take these inputs at all
        return []


def _agree(problem: Problem, ours: torch.nn.Module, theirs: torch.nn.Module) -> bool:
    answers = []
    for model in (ours, theirs):
        with seeded(0, _CPU), torch.no_grad():
            answers.append(pytree.tree_leaves(model(*problem.module.get_inputs())))
    return all(
        (a.float() - b.float()).norm() <= _ROUGHLY * a.float().norm()
        for a, b in zip(*answers, strict=True)
    )
