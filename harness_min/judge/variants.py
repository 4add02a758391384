"""Whether a problem is still the same problem at other sizes, in its reference's own opinion."""

import contextlib
import warnings
from dataclasses import dataclass
from typing import Any

import torch

from harness_min.backends.internals import DispatchMode
from harness_min.backends.tensors import tensors_in
from harness_min.judge.dynamo import uncompiled
from harness_min.judge.inputs import Draw
from harness_min.judge.outline import INDEX_TYPES, Meter, Outline, Shape, shapes_in
from harness_min.judge.problem import Problem, construct

_CPU = torch.device("cpu")
_MOST_ON_CPU = 2**24  # elements: about a second there


@dataclass(frozen=True)
class Sample:
    """What one real call of the reference showed."""

    outputs: list[Shape]
    has_products: bool
    partitions: frozenset[int]  # the inputs that divide all the rows of another into sequences


def as_declared(problem: Problem, device: torch.device) -> Sample:
    """Run the reference at a size that it is known to accept."""
    with problem.blame("fails in Model.forward"):
        return _run(problem, device)


def at_other_size(problem: Problem, found: Outline, device: torch.device) -> Sample | None:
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


def _run(problem: Problem, device: torch.device, edges: bool = False) -> Sample:
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        model = construct(problem.module.Model, problem.init_inputs(0), 0, device)
        # The largest indices are the ones that a smaller size would not survive.
        inputs = Draw("given", 0, turn=0 if edges else None).inputs(problem, device)
        partitions = _partitions(tensors_in(inputs))
        with uncompiled(), Meter(patient=True) as meter:
            outputs = shapes_in(model(*inputs))
    return Sample(outputs, bool(meter.multiplications), partitions)


def _partitions(tensors: list[torch.Tensor]) -> frozenset[int]:
    """Find lengths that add up to an input's rows, and offsets that end there.

    A kernel may rely on that, although the reference would run with some rows left over.
    """
    rows = {length for x in tensors if x.is_floating_point() for length in x.shape[:-1] or x.shape}
    return frozenset(
        number
        for number, x in enumerate(tensors)
        if x.dtype in INDEX_TYPES and x.dim() == 1 and len(x) > 1
        if int(x.sum()) in rows or (int(x[-1]) in rows and bool(x.diff().ge(0).all()))
    )


class _Indexes(Exception):
    pass


class _NoIndexingOnGpu(DispatchMode):
    _OPERATIONS = ("index", "embedding", "gather", "scatter", "take", "put", "loss", "one_hot")

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(word in func.__name__ for word in self._OPERATIONS):
            raise _Indexes
        return func(*args, **(kwargs or {}))
