"""Values as they travel between Python and host code. include/hm/messages.h is the other end.

Each is one byte for its kind and one 64-bit word, and then the bytes or items that the word counts.
"""

import itertools
import numbers
import struct
from typing import Any, BinaryIO

import torch

from harness_min.backends.errors import Unsupported

_HEAD = struct.Struct("=cq")
# By the numbers of c10::ScalarType and c10::MemoryFormat.
_DTYPES = dict(enumerate([torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]))
_DTYPES |= {5: torch.float16, 6: torch.float32, 7: torch.float64, 9: torch.complex64}
_DTYPES |= {10: torch.complex128, 11: torch.bool, 15: torch.bfloat16}
_DTYPES |= {27: torch.uint16, 28: torch.uint32, 29: torch.uint64}
_FORMATS = [torch.contiguous_format, torch.preserve_format]
_FORMATS += [torch.channels_last, torch.channels_last_3d]


class Codec:
    """Host code knows a tensor by a number, which keeps it alive until the number is released."""

    def __init__(self) -> None:
        self._tensors: dict[int, torch.Tensor] = {}
        self._numbers = itertools.count()

    def release(self, number: int) -> torch.Tensor:
        return self._tensors.pop(number)

    def encode(self, value: Any) -> bytes:
        match value:
            case None:
                return _HEAD.pack(b"n", 0)
            case bool():
                return _HEAD.pack(b"b", value)
            case torch.Tensor():
                self._tensors[number := next(self._numbers)] = value
                return _HEAD.pack(b"t", number)
            case numbers.Integral() if -(2**63) <= int(value) < 2**63:
                return _HEAD.pack(b"i", int(value))
            case numbers.Real():
                return b"f" + struct.pack("=d", value)
            case str():
                return _HEAD.pack(b"s", len(data := value.encode(errors="replace"))) + data
            case bytes():
                return _HEAD.pack(b"y", len(value)) + value
            case list() | tuple() | range():
                return _HEAD.pack(b"l", len(value)) + b"".join(map(self.encode, value))
            case torch.dtype():
                number = next((n for n, dtype in _DTYPES.items() if dtype == value), -1)
                if number < 0:
                    raise Unsupported(f"The CPU runner's host code cannot use {value}. Use a GPU.")
                return _HEAD.pack(b"d", number)
            case torch.memory_format():
                return _HEAD.pack(b"m", _FORMATS.index(value))
            case torch.device():
                index = 0 if value.index is None else 2 * value.index + 1
                return _HEAD.pack(b"v", -1 if value.type == "cpu" else index)
        return _HEAD.pack(b"?", 0)  # which fits no parameter

    def decode(self, stream: BinaryIO) -> Any:
        """Read one value. Raises EOFError if the other end has gone."""
        kind, word = _HEAD.unpack(head := _read(stream, _HEAD.size))
        match kind:
            case b"b":
                return bool(word)
            case b"i":
                return word
            case b"f":
                return struct.unpack_from("=d", head, 1)[0]
            case b"s":
                return _read(stream, word).decode(errors="replace")
            case b"y":
                return _read(stream, word)
            case b"l" | b"u" | b":":
                items = [self.decode(stream) for _ in range(word)]
                return items if kind == b"l" else tuple(items) if kind == b"u" else slice(*items)
            case b"t":
                return self._tensors[word]
            case b"d":
                return _DTYPES[word]
            case b"m":
                return _FORMATS[word]
            case b"v" if word < 0:
                return torch.device("cpu")
            case b"v":
                return torch.device("cuda", word // 2) if word % 2 else torch.device("cuda")
        return Ellipsis if kind == b"." else None


def _read(stream: BinaryIO, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise EOFError
    return data
