"""Does a candidate have a backward pass of its own? No source text is read."""

from typing import Any

import torch

from harness_min.backends import internals
from harness_min.backends.tensors import tensors_in


def functions() -> set[type]:
    """List this process's autograd Functions that were written outside torch, or generated for a
    custom operator. A candidate that adds none has no backward, and need not be run to see."""
    kinds: list[type] = [torch.autograd.Function]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return set(filter(internals.is_users_function, kinds))


def passes_through_one(outputs: list[Any]) -> bool:
    """Whether going backward from these outputs would run such a Function."""
    nodes, seen = [y.grad_fn for y in tensors_in(outputs)], set()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [parent for parent, _ in node.next_functions]
    return any(isinstance(node, torch.autograd.function.BackwardCFunction) for node in seen)
