"""What a case needs in order to go backward, and how far the reference's gradients are trusted."""

from collections.abc import Callable
from dataclasses import replace

import torch

from harness_min.backends.tensors import put_together, take_apart, tensors_in, typical_size
from harness_min.judge.cases import Case
from harness_min.judge.compare import Expected
from harness_min.judge.habits import Habits
from harness_min.judge.inputs import derive, is_float
from harness_min.judge.invoke import DrawnCase, Part
from harness_min.judge.values import LEANING

# On other values functions saturate. The true gradient is then next to nothing, and what an honest
# kernel gives is its own rounding.
_ORDINARY = ("given", "signed", "small", LEANING)
_ANY_FINITE = 1e37  # as a bound: a little under the largest float32


def _strided(x: torch.Tensor) -> torch.Tensor:
    """No axis keeps its usual stride, and the last one is not even dense."""
    if not x.dim():
        return x
    wide = x.new_full((*reversed(x.shape), 2), torch.nan)
    return wide[..., 0].permute(*reversed(range(x.dim()))).copy_(x)


# How autograd hands a gradient over after a transpose or a slice, and after a sum over a row.
UPSTREAM_LAYOUTS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "strided": _strided,
    "broadcast": lambda x: x[..., :1].contiguous().expand(x.shape) if x.dim() else x,
}


def prepare(drawn: DrawnCase, case: Case, outputs: list[torch.Tensor], habits: Habits) -> DrawnCase:
    """Draw an upstream gradient for each output. It is random: ones would hide most mistakes."""
    generator = torch.Generator(drawn.device).manual_seed(derive(case.draw.seed, "upstream"))
    lay_out = UPSTREAM_LAYOUTS.get(case.upstream, lambda x: x)
    upstream = [
        lay_out(y.new_empty(y.shape).normal_(generator=generator)) if _differentiable(y) else None
        for y in outputs
    ]
    inputs = drawn.inputs
    if not habits.asks_gradients:  # the problem does not say of which inputs, so of all
        inputs = put_together(*take_apart(inputs))  # new tensors, in case get_inputs() keeps these
        for number, x in enumerate(tensors_in(inputs)):
            if _differentiable(x) and number not in habits.changed_inputs:
                x.requires_grad_()
    return replace(drawn, inputs=inputs, upstream=upstream)


def temper(
    expected: dict[Part, Expected], case: Case, drawn: DrawnCase, warn: Callable[[str], None]
) -> None:
    """Loosen or drop a gradient that the reference is unsure of, so that the rest still counts."""
    for part, gradient in list(expected.items()):
        if part.kind != "gradient":
            continue
        if case.draw.kind not in _ORDINARY:
            gradient.floor, gradient.accurate = _ANY_FINITE, True
        elif not (gradient.accurate and gradient.scale):
            gradient.accurate = gradient.allow_noise(typical_size([drawn.inputs, drawn.upstream]))
        if not (gradient.finite and gradient.accurate):
            del expected[part]
            if case.declared and case.draw.kind == "given":
                warn(f"The reference has no reliable value for {part}, so that is not compared.")


def _differentiable(x: torch.Tensor) -> bool:
    return is_float(x) and x.itemsize > 1
