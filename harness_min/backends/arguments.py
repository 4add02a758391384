"""Check a launch's shape and arguments against the kernel, and pack them as C values."""

import functools
import math
import numbers
import operator
import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from harness_min.backends.errors import LaunchError

Dim3 = tuple[int, int, int]

MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)

# C type, as a demangler spells it -> the dtype of a tensor of such elements.
_DTYPES = {
    "float": torch.float32,
    "double": torch.float64,
    "__half": torch.float16,
    "__nv_bfloat16": torch.bfloat16,
    "__nv_fp8_e4m3": torch.float8_e4m3fn,
    "__nv_fp8_e5m2": torch.float8_e5m2,
    "bool": torch.bool,
    "char": torch.int8,
    "signed char": torch.int8,
    "unsigned char": torch.uint8,
    "short": torch.int16,
    "unsigned short": torch.uint16,
    "int": torch.int32,
    "unsigned int": torch.uint32,
    "long": torch.int64,
    "unsigned long": torch.uint64,
    "long long": torch.int64,
    "unsigned long long": torch.uint64,
}
_TENSORS = (torch.Tensor, torch.nn.Parameter)
_ADDRESS = struct.Struct("=Q")
_FORMS: dict[torch.dtype | None, struct.Struct] = {
    torch.float32: struct.Struct("=f"),
    torch.int32: struct.Struct("=i"),
    torch.int64: struct.Struct("=q"),
    torch.uint32: struct.Struct("=I"),
    torch.uint64: struct.Struct("=Q"),
}
_VECTOR = re.compile(r"(float|double|__half|__nv_bfloat16)[1-4]")
_TENSOR_MAP = "CUtensorMap_st"


@dataclass(frozen=True)
class Geometry:
    """What stands between the brackets of a launch."""

    grid: Dim3
    block: Dim3
    shared_bytes: int = 0

    @functools.cached_property
    def numbers(self) -> tuple[int, ...]:
        """All seven, in the driver's order."""
        return *self.grid, *self.block, self.shared_bytes

    @classmethod
    def of(cls, items: Any) -> "Geometry":
        if type(items) is not tuple:
            return cls._checked(items)
        for item in items:
            if type(item) is not int:
                return cls._checked(items)
        return _plain_geometry(items)

    @classmethod
    def _checked(cls, items: Any) -> "Geometry":
        if not isinstance(items, tuple) or len(items) not in (2, 3):
            raise LaunchError(
                "A launch is kernel[blocks, threads](...) or "
                f"kernel[blocks, threads, shared_bytes](...), not kernel[{items!r}]."
            )
        grid, block = _dim3(items[0], "grid", MAX_GRID), _dim3(items[1], "block", MAX_BLOCK)
        if math.prod(block) > MAX_THREADS:
            raise LaunchError(
                f"A block of {block} has {math.prod(block)} threads; a GPU allows {MAX_THREADS}."
            )
        shared = items[2] if len(items) == 3 else 0
        if not isinstance(shared, numbers.Integral) or int(shared) < 0:
            raise LaunchError(f"Dynamic shared memory is a number of bytes, not {shared!r}.")
        return cls(grid, block, int(shared))


@functools.lru_cache(maxsize=1024)
def _plain_geometry(items: tuple[int, ...]) -> Geometry:
    """The same few shapes are launched over and over, and checking one takes microseconds."""
    return Geometry._checked(items)


def _dim3(value: Any, what: str, limits: Dim3) -> Dim3:
    sizes = tuple(value) if isinstance(value, tuple | list) else (value,)
    try:
        x, y, z = [operator.index(size) for size in sizes] + [1] * (3 - len(sizes))
    except (TypeError, ValueError):
        raise LaunchError(
            f"The {what} is one to three whole numbers, not {value!r}. "
            "To round up, write (n + threads - 1) // threads."
        ) from None
    for axis, size, limit in zip("xyz", (x, y, z), limits, strict=True):
        if not 1 <= size <= limit:
            raise LaunchError(f"The {what}'s {axis} size is {size}; a GPU allows 1 to {limit}.")
    return x, y, z


@dataclass(frozen=True)
class Parameter:
    """One kernel parameter. `type` comes from the compiler, so typedefs are resolved."""

    type: str
    name: str

    @functools.cached_property
    def is_pointer(self) -> bool:
        return self.type.endswith("*")

    @functools.cached_property
    def element(self) -> str:
        return re.sub(r"\b(const|volatile)\b", "", self.type.removesuffix("*")).strip()

    @functools.cached_property
    def pack(self) -> Callable[[Any], bytes]:
        """Turns an argument into bytes, or raises ValueError. The usual cases come first, since
        this runs at every launch."""
        element, dtype, address = self.element, _element_dtype(self.element), _ADDRESS.pack

        def pointer(value: Any) -> bytes:
            if type(value) in _TENSORS and value.dtype is dtype:
                return address(value.data_ptr())
            return _pointer(element, value)

        def number(value: Any) -> bytes:
            if form and type(value) in (int, float):
                try:
                    return form.pack(value)
                except (struct.error, OverflowError):
                    pass  # it does not fit, and _value says why
            return _value(element, value)

        form = _FORMS.get(_DTYPES.get(element))
        if self.is_pointer:
            return pointer
        return number if element in _DTYPES else functools.partial(_structure, element)


def parameters(kernel: str, demangled: str, source: str) -> tuple[Parameter, ...]:
    """Read the parameters from a demangled function or function-pointer type."""
    end = start = demangled.rindex(")")
    depth = 1
    while depth:
        start -= 1
        depth += {")": 1, "(": -1}.get(demangled[start], 0)
    types = [kind for kind in _split(demangled[start + 1 : end]) if kind != "void"]
    # Names only make messages friendlier, so a declaration that a macro hides may go without.
    plain = re.sub(r"//[^\n]*|/\*.*?\*/", " ", source, flags=re.DOTALL)
    bare = re.escape(kernel.split("<")[0].split("::")[-1])
    found = re.search(rf"__global__[^;{{]*?\b{bare}\s*\(([^;{{]*)\)", plain)
    names = (
        [re.findall(r"\w+", item.split("[")[0])[-1] for item in _split(found[1])] if found else []
    )
    if len(names) != len(types):
        names = [f"#{position + 1}" for position in range(len(types))]
    return tuple(map(Parameter, types, names))


def _split(text: str) -> list[str]:
    items, depth = [""], 0
    for char in text:
        depth += (char in "(<") - (char in ")>")
        if char == "," and not depth:
            items.append("")
        else:
            items[-1] += char
    return [item.strip() for item in items if re.search(r"\w", item)]


@dataclass(frozen=True)
class Blob:
    """A struct passed by value, such as a TMA tensor map, with the tensor it refers to."""

    data: bytes
    tensor: torch.Tensor | None = None


def pack(kernel: str, expected: Sequence[Parameter], values: Sequence[Any]) -> list[bytes]:
    """Return each argument's bytes, or say which one does not fit its parameter."""
    if len(values) != len(expected):
        declared = ", ".join(f"{p.type} {p.name}" for p in expected)
        raise LaunchError(
            f"{kernel}({declared}) takes {len(expected)} arguments, but {len(values)} were given."
        )
    packed: list[bytes] = []
    try:
        for parameter in expected:
            packed.append(parameter.pack(values[len(packed)]))
    except ValueError as problem:
        raise LaunchError(
            f"{kernel}: parameter {parameter.name} is {parameter.type}, but {problem}."
        ) from None
    return packed


@functools.cache
def _element_dtype(element: str) -> torch.dtype | None:
    vector = _VECTOR.fullmatch(element)
    return _DTYPES.get(vector[1] if vector else element)


def _pointer(element: str, value: Any) -> bytes:
    if value is None:
        return bytes(8)
    if not isinstance(value, torch.Tensor):
        raise ValueError(f"the argument is {type(value).__name__}; pass a tensor, or None for null")
    wanted = _element_dtype(element)
    # void*, int4* and structs are raw memory. Signedness is free: torch has few unsigned ops.
    if wanted is not None and wanted != value.dtype:
        both_integers = not (wanted.is_floating_point or value.dtype.is_floating_point)
        if not (both_integers and wanted.itemsize == value.dtype.itemsize):
            raise ValueError(f"the tensor is {value.dtype}; it must be {wanted}")
    return struct.pack("Q", value.data_ptr())


def _structure(kind: str, value: Any) -> bytes:
    if isinstance(value, Blob):
        return value.data
    if isinstance(value, bytes):
        return value
    how = "cuda.tensor_map(...)" if kind == _TENSOR_MAP else "its bytes (see struct.pack)"
    raise ValueError(f"the argument is {type(value).__name__}; pass {how}")


def _value(kind: str, value: Any) -> bytes:
    dtype = _DTYPES[kind]
    if dtype == torch.bool and type(value) is bool:
        return bytes([value])
    if not isinstance(value, numbers.Real):
        advice = "; a tensor needs a pointer parameter" if isinstance(value, torch.Tensor) else ""
        raise ValueError(f"the argument is {type(value).__name__}, not a number{advice}")
    if dtype == torch.float64:
        return struct.pack("d", value)
    if dtype == torch.float32 and abs(float(value)) <= torch.finfo(dtype).max:
        return struct.pack("f", value)
    if dtype.is_floating_point:
        return bytes(
            torch.tensor([float(value)], device="cpu").to(dtype).view(torch.uint8).tolist()
        )
    if not isinstance(value, numbers.Integral):
        raise ValueError(f"the argument is {value!r}, not a whole number")
    low, high = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    if not low <= int(value) <= high:
        raise ValueError(f"{value} is outside its range, {low} to {high}")
    return int(value).to_bytes(dtype.itemsize, "little", signed=low < 0)


def tensors_in(values: Sequence[Any]) -> list[torch.Tensor]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif type(value) is Blob and value.tensor is not None:
            found.append(value.tensor)
    return found
