"""Forgive a near tie that the candidate resolved the other way.

Where two scores are within rounding of each other, argmax, top-k and thresholds have more than one
right answer. An output of indices is judged by the scores that they point at. For anything that
only depends on such a choice, the reference finds the other answers when its inputs are nudged.
"""

from dataclasses import dataclass
from typing import Any

import torch

from harness_min.backends import internals
from harness_min.judge.compare import TOLERANCES, Expected, precision_of
from harness_min.judge.dynamo import uncompiled
from harness_min.judge.inputs import is_float
from harness_min.judge.invoke import Part
from harness_min.judge.reference import Question

_SELECTIONS = ("argmax", "argmin", "max", "min", "topk", "sort", "kthvalue", "median")
_NUDGES = 16
_PATIENCE = 6  # nudges after which an element that never moved is no tie
_MOST_POSITIONS = 2**22


def forgive(
    question: Question,
    part: Part,
    expected: Expected,
    actual: torch.Tensor,
    wrong: torch.Tensor,
) -> bool:
    """Say whether ties explain every wrong element. Clears those they explain from `wrong`."""
    reference = question.reference
    if expected.exact:
        with uncompiled(), _Selections() as seen:
            native = reference.native(question)[part].reshape(-1)
        for choice in seen.made:
            if choice.indices.numel() == len(native) and choice.indices.flatten().eq(native).all():
                wrong &= ~choice.as_good(actual, reference.problem.tie_margin).flatten()
                return not wrong.any()
    return _met_by_nudging(question, part, expected, actual, wrong)


@dataclass
class _Choice:
    """One selection that the reference made. `indices` has as many axes as `scores`."""

    scores: torch.Tensor
    dim: int
    indices: torch.Tensor
    ordered: bool

    def as_good(self, actual: torch.Tensor, margin: float | None) -> torch.Tensor:
        """Mark the indices that are in range, name no position twice, and score as well."""
        ours, dim = actual.reshape(self.indices.shape).long(), self.dim
        valid = (ours >= 0) & (ours < self.scores.shape[dim])
        valid &= ours.sort(dim)[0].diff(dim=dim).ne(0).all(dim, keepdim=True)
        picked, best = (self.scores.gather(dim, x).double() for x in (ours * valid, self.indices))
        if not self.ordered:
            picked, best = picked.sort(dim)[0], best.sort(dim)[0]
        if not self.scores.is_floating_point():
            return valid & (picked == best)
        margin = margin or TOLERANCES[precision_of(self.scores.dtype)][0] / 2
        scale = best.abs().nan_to_num(0, 0, 0).mean()
        return valid & ((picked == best) | ((picked - best).abs() <= margin * (best.abs() + scale)))


class _Selections(internals.DispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.made: list[_Choice] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__
        if name in _SELECTIONS and (name.startswith("arg") or isinstance(result, tuple)):
            declared = internals.schema_arguments(func)
            given = {a.name: a.default_value for a in declared} | (kwargs or {})
            given |= {a.name: value for a, value in zip(declared, args, strict=False)}
            scores, dim = given["self"], given["dim"]
            indices = result if name.startswith("arg") else result[1]
            if dim is None or not scores.dim():
                scores, dim, indices = scores.flatten(), 0, indices.flatten()
            if indices.dim() < scores.dim():
                indices = indices.unsqueeze(dim)
            self.made.append(_Choice(scores, dim, indices, given.get("sorted", True)))
        return result


def _met_by_nudging(
    question: Question,
    part: Part,
    expected: Expected,
    actual: torch.Tensor,
    wrong: torch.Tensor,
) -> bool:
    reference, count = question.reference, int(wrong.count_nonzero())
    epsilons = [torch.finfo(x.dtype).eps for x in question.drawn.inputs if is_float(x)]
    if not epsilons or count > min(_MOST_POSITIONS, max(8, len(wrong) // 4)):
        return False
    margin = reference.problem.tie_margin or max(max(epsilons) / 2, 2**-18)
    positions = wrong.nonzero()[:, 0]
    kind = torch.int64 if expected.exact else torch.float64
    ours, truth = actual.reshape(-1)[positions].to(kind), expected.truth[positions].to(kind)
    bound = expected.bound(positions)
    matched, moved = (torch.zeros_like(positions, dtype=torch.bool) for _ in range(2))

    def nudged(by: float, seed: int) -> torch.Tensor:
        other = reference.truth(question, by, seed)[part]
        same_shape = tuple(other.shape) == expected.shape
        return other.reshape(-1)[positions].to(kind) if same_shape else truth

    for seed in range(_NUDGES):
        for sign in (1, -1):  # of two equal scores, each direction favours a different one
            other = nudged(sign * margin, seed)
            jumped = (other - truth).abs() > 2 * bound
            if jumped.any():  # past a jump the answer stays put; a smooth function keeps moving
                jumped &= (nudged(2 * sign * margin, seed) - other).abs() <= bound
            matched |= jumped & ((other - ours).abs() <= bound)
            moved |= jumped
        if matched.all():
            return True
        if seed + 1 >= _PATIENCE and not moved.all():
            break
    wrong[positions[matched]] = False
    return False
