"""Measure how much computing torch's own operators do, in the elements that they read and write."""

from typing import Any

from harness_min.backends import internals
from harness_min.backends.tensors import tensors_in

# These only make, move, cast or pad values, as any wrapper around a kernel may have to.
_MOVING = (
    *("clone", "copy", "to_copy", "cat", "stack", "flip", "roll", "repeat", "unsafe_view", "set"),
    *("constant_pad_nd", "im2col", "lift_fresh", "local_scalar_dense", "arange", "fill", "zero"),
    *("empty", "zeros", "ones", "full", "empty_strided"),
)


def work_of(operator: Any, arguments: Any, result: Any) -> int:
    name = operator.overloadpacket.__name__.strip("_").removeprefix("new_").removesuffix("_like")
    if operator.is_view or name in _MOVING:
        return 0
    return sum(x.numel() for x in tensors_in([arguments, result]) if x.is_floating_point())


class Meter(internals.DispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.work = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.work += work_of(func, [args, kwargs], result)
        return result
