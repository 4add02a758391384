"""Tighten the bound where an output's mean magnitude would hide errors.

compare.py allows each element `tolerance * (|truth| + scale)`, with one scale for the whole
tensor. That says nothing about a part of it that is far smaller than the rest, nor about a small
update of large values. For those, `Expected.ceiling` stands in for `|truth| + scale`.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from harness_min.backends.tensors import typical_size
from harness_min.judge.compare import LOOSEST, Expected

# A local scale is a rougher guide to rounding than the tensor's, so it gets this much more room.
_ROOM = 16
_NATIVE_ERRORS = 32  # as many times the reference's own error as fp32's tolerance allows
_SMALL = 2**-8  # of the scale: fp32's bound on such an element is over 1% of it
_SHARE = 1 / 8  # of the elements. Fewer small ones are the tail of an ordinary distribution.
_BLOCK = 32  # neighbours whose mean is small by design, and not by a chance cancellation
_SHORTEST_AXIS = 8
_SAMPLE = 2**16
_UPDATE_ROUNDINGS = 4  # p * (1 - decay) - step rounds a few times at the size of p


def fit_wide_range(expected: Expected, inputs: Any, response: Callable[[], torch.Tensor]) -> None:
    """Give the small parts of an output a scale of their own, if it has many.

    A part is small by its place (a row, a column, a run of neighbours), or else element by
    element, but then no smaller than the inputs: honest formulas lose the far
    tail of a GELU. `response()` says how strongly each element depends on its inputs.
    """
    if expected.exact or not expected.scale or expected.truth.numel() < 2 * _BLOCK:
        return
    small = expected.scale * max(expected.tolerance, _SMALL)
    picked = expected.truth[:: len(expected.truth) // _SAMPLE | 1].abs()
    if ((picked < small) & (picked > 0)).float().mean() < _SHARE:
        return
    size = expected.truth.abs().nan_to_num_(0.0, 0.0, 0.0)
    by_place = _least_mean(size, expected.shape).lt(small).float().mean() >= _SHARE
    unit = typical_size(inputs)
    by_value = (picked + unit < small).float().mean() >= _SHARE
    if not (by_place or by_value):
        return
    room = min(_ROOM, LOOSEST / expected.tolerance)
    allowance = _native_errors(expected).add_(size, alpha=room)
    ceiling = _least_mean(allowance, expected.shape)
    if by_value:
        ceiling = ceiling.minimum(allowance.add_(response() + unit, alpha=room))
    expected.ceiling = ceiling.add_(size, alpha=room)


def fit_update(expected: Expected, before: torch.Tensor) -> None:
    """Judge a small change in place, as of an optimiser's step, by the size of the change."""
    own = {torch.float32: "fp32", torch.float64: "fp64"}.get(expected.dtype)
    if own != expected.precision or tuple(before.shape) != expected.shape or not before.numel():
        return
    change = (expected.truth - before.reshape(-1)).abs_().nan_to_num_(0.0, 0.0, 0.0)
    typical = float(change.sum(dtype=torch.float64)) / max(1, int(change.count_nonzero()))
    if 0 < typical < expected.scale / _ROOM:
        rounding = _UPDATE_ROUNDINGS * torch.finfo(expected.dtype).eps / expected.tolerance
        ceiling = change.add_(typical).mul_(min(_ROOM, LOOSEST / expected.tolerance))
        expected.ceiling = ceiling.add_(expected.truth.abs().nan_to_num_(0, 0, 0), alpha=rounding)


def _native_errors(expected: Expected) -> torch.Tensor:
    gap = (expected.native.to(expected.truth.dtype) - expected.truth).abs_()
    return gap.nan_to_num_(0.0, 0.0, 0.0).mul_(_NATIVE_ERRORS / expected.tolerance)


def _least_mean(values: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    """For each element, the least mean over its neighbourhoods. One of all zeros does not count."""
    least = torch.full(shape, math.inf, dtype=values.dtype, device=values.device)
    for mean in _means(values, shape):
        torch.minimum(least, mean.masked_fill_(mean == 0, math.inf), out=least)
    return least.view(-1)


def _means(values: torch.Tensor, shape: tuple[int, ...]) -> Iterator[torch.Tensor]:
    for axis, length in enumerate(shape):
        if length >= _SHORTEST_AXIS:
            yield values.view(shape).mean(axis, keepdim=True)
    whole = values[: len(values) // _BLOCK * _BLOCK].view(-1, _BLOCK).mean(1)
    blocks = torch.cat([whole, values[-_BLOCK:].mean()[None]])
    yield blocks.repeat_interleave(_BLOCK)[: len(values)].view(shape)
