"""Whether a problem is still the same problem at other sizes, in its reference's own opinion."""

import contextlib
import warnings
from dataclasses import replace
from typing import Any

import torch

from harness_min.backends.internals import DispatchMode
from harness_min.judge.dynamo import uncompiled
from harness_min.judge.inputs import Draw
from harness_min.judge.outline import Meter, Outline, Shape, shapes_in
from harness_min.judge.problem import Problem, construct

_CPU = torch.device("cpu")
_MOST_ON_CPU = 2**24  # elements: about a second there


def as_declared(problem: Problem, found: Outline, device: torch.device) -> Outline:
    """Complete an outline by running the reference, at a size that it is known to accept."""
    with problem.blame("fails in Model.forward"):
        outputs = _run(problem, device, watch=(meter := Meter(patient=True)))
    return replace(found, outputs=outputs, multiplications=meter.multiplications)


def output_shapes(problem: Problem, found: Outline, device: torch.device) -> list[Shape] | None:
    """Run the reference once. None if it rejects this size.

    An index out of range is an exception on a CPU, but on a GPU it would end the judge's own
    context. So a reference that indexes is asked on the CPU.
    """
    with contextlib.suppress(Exception):
        try:
            with _NoIndexingOnGpu() if device.type == "cuda" else contextlib.nullcontext():
                return _run(problem, device)
        except _Indexes:
            if found.elements <= _MOST_ON_CPU:
                return _run(problem, _CPU, edges=True)
    return None


def _run(
    problem: Problem, device: torch.device, edges: bool = False, watch: Meter | None = None
) -> list[Shape]:
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        model = construct(problem.module.Model, problem.init_inputs(0), 0, device)
        # The largest indices are the ones that a smaller size would not survive.
        inputs = Draw("given", 0, turn=0 if edges else None).inputs(problem, device)
        with uncompiled(), watch or contextlib.nullcontext():
            return shapes_in(model(*inputs))


class _Indexes(Exception):
    pass


class _NoIndexingOnGpu(DispatchMode):
    _OPERATIONS = ("index", "embedding", "gather", "scatter", "take", "put", "loss", "one_hot")

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(word in func.__name__ for word in self._OPERATIONS):
            raise _Indexes
        return func(*args, **(kwargs or {}))
