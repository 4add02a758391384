"""The host's side of a Hopper kernel. Its source begins with `#include "hopper.cuh"`.

lib = cuda.compile(SOURCE, hopper.options(STAGES=4))
"""

import functools
import os
from pathlib import Path

import torch

from harness_min import Unsupported

FOLDER = Path(__file__).parent
SHARED_BYTES = 227 * 1024  # the most shared memory that one block may have


def options(**constants: int | str) -> list[str]:
    """Return the compiler's options that find the headers here, and define `constants`.

    With HARNESS_MIN_BOUNDED_WAITS=1, a barrier that would hang the GPU is an error instead.
    """
    if os.environ.get("HARNESS_MIN_BOUNDED_WAITS") == "1":
        constants["BOUNDED_WAITS"] = 1
    values = {name: int(x) if isinstance(x, bool) else x for name, x in constants.items()}
    return [f"-I{FOLDER}", *(f"-D{name}={value}" for name, value in values.items())]


def runs(x: torch.Tensor) -> bool:
    """Say whether x is on a GPU with wgmma.

    Ask its storage, since on a laptop the judge has the tensor itself pretend to be on one.
    """
    device = x.untyped_storage().device
    return device.type == "cuda" and not torch.version.hip and _is_hopper(device)


@functools.cache
def _is_hopper(device: torch.device) -> bool:
    return torch.cuda.get_device_capability(device) == (9, 0)


def require() -> None:
    """Refuse any other GPU. A rung calls this as it is imported."""
    if torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0):
        raise Unsupported("wgmma exists on compute capability 9.0 alone.")


def is_aligned(x: torch.Tensor) -> bool:
    """Say whether x's rows are contiguous and start on 16 bytes, as TMA needs."""
    return x.data_ptr() % 16 == 0 and _are_aligned(x.stride(), x.itemsize)


@functools.lru_cache(1024)
def _are_aligned(strides: tuple[int, ...], itemsize: int) -> bool:
    return strides[-1] == 1 and all(n and n * itemsize % 16 == 0 for n in strides[:-1])


def empty_aligned(x: torch.Tensor) -> torch.Tensor:
    """Make a tensor like x, with its rows padded for TMA."""
    unit, (*leading, cols) = 16 // x.itemsize, x.shape
    return x.new_empty(*leading, -(-cols // unit) * unit)[..., :cols]


def aligned(x: torch.Tensor) -> torch.Tensor:
    """Return x, or a copy of it that TMA can read."""
    return x if is_aligned(x) else empty_aligned(x).copy_(x)
