"""Call a model once, and gather everything that the call does.

The reference and every candidate are called through `invoke`, when checked and when timed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from harness_min.backends import precision
from harness_min.backends.tensors import tensors_in

Around = Callable[[Callable[[], Any]], Any]  # runs the work, with a stopwatch or a watch around it


@dataclass(frozen=True)
class DrawnCase:
    """The tensors of one case. It holds no seed, since a candidate gets to see it."""

    inputs: list[Any]
    device: torch.device


@dataclass(frozen=True)
class Effects:
    """Everything that one call did."""

    outputs: list[Any]
    inputs: list[torch.Tensor]  # as the call left them


def invoke(
    model: Any, case: DrawnCase, tf32: bool = False, around: Around = lambda work: work()
) -> Effects:
    with torch.no_grad(), precision.policy(tf32):
        result = around(lambda: model(*case.inputs))
    return Effects(_flatten(result, case.device), tensors_in(case.inputs))


def _flatten(result: Any, device: torch.device) -> list[Any]:
    """List the leaves of what a model returned. Python numbers become tensors."""
    if isinstance(result, dict):
        result = [result[key] for key in sorted(result, key=str)]
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in _flatten(item, device)]
    if type(result) in (bool, int, float):
        return [torch.tensor(result, device=device)]
    return [] if result is None else [result]
