"""Describe a tensor to Hopper's tensor memory accelerator (TMA)."""

import ctypes
import functools
from collections.abc import Sequence

import torch

from harness_min.backends import driver
from harness_min.backends.arguments import Blob
from harness_min.backends.errors import LaunchError, Unsupported

Sizes = tuple[int, ...]

_BYTES = 128
# torch reuses addresses, so each training step asks for the same maps: some 60 for each layer.
# They come round in a cycle, so a cache that is one short would never have the next.
_KEPT = 2**14
_SWIZZLES = {0: "NONE", 32: "32B", 64: "64B", 128: "128B"}
_TYPES = {
    torch.float64: "FLOAT64",
    torch.float32: "FLOAT32",
    torch.float16: "FLOAT16",
    torch.bfloat16: "BFLOAT16",
    torch.int64: "INT64",
    torch.int32: "INT32",
    torch.uint8: "UINT8",
}


def tensor_map(tensor: torch.Tensor, box: Sequence[int], swizzle: int = 0) -> Blob:
    """Make the argument for a `const __grid_constant__ CUtensorMap` parameter.

    `box` is the tile's shape, in the tensor's own axis order. `swizzle` is 0, 32, 64 or 128
    bytes. Elements of a tile that lie outside the tensor are read as zero.
    """
    if not ((tensor.is_cuda and _has_tma(tensor.device)) or tensor.is_meta):
        raise Unsupported("A TMA tensor map needs a GPU of compute capability 9.0 or later.")
    layout = tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), tuple(box), swizzle
    if tensor.is_meta:  # an offline build, which compiles the launch and never runs it
        _check(*layout)
        return Blob(bytes(_BYTES), tensor)
    return Blob(_encode(*layout), tensor)


@functools.cache
def _has_tma(device: torch.device) -> bool:
    return torch.cuda.get_device_capability(device) >= (9, 0)


def _check(
    address: int, dtype: torch.dtype, shape: Sizes, steps: Sizes, box: Sizes, swizzle: int
) -> None:
    if steps[-1:] != (1,) or address % 16 or any(n * dtype.itemsize % 16 for n in steps[:-1]):
        raise LaunchError("TMA needs a contiguous last axis, and rows aligned to 16 bytes.")
    if len(box) != len(shape) or swizzle not in _SWIZZLES or dtype not in _TYPES:
        raise LaunchError(
            f"A tensor map takes a box with one size per axis, a swizzle in {list(_SWIZZLES)} "
            f"and a dtype in {list(_TYPES)}; got {box}, {swizzle} and {dtype}."
        )


@functools.lru_cache(_KEPT)
def _encode(
    address: int, dtype: torch.dtype, shape: Sizes, steps: Sizes, box: Sizes, swizzle: int
) -> bytes:
    _check(address, dtype, shape, steps, box, swizzle)
    strides = [step * dtype.itemsize for step in steps[:-1]]
    api = driver.api()
    encoded = driver.call(
        "cuTensorMapEncodeTiled",
        getattr(api.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{_TYPES[dtype]}"),
        len(shape),
        address,
        [api.cuuint64_t(size) for size in reversed(shape)],
        [api.cuuint64_t(step) for step in reversed(strides)] or [api.cuuint64_t(0)],
        [api.cuuint32_t(size) for size in reversed(box)],
        [api.cuuint32_t(1)] * len(shape),
        api.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(api.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{_SWIZZLES[swizzle]}"),
        api.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        api.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    return ctypes.string_at(encoded.getPtr(), _BYTES)
