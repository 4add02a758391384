"""Spell the draw of an input that a definition's workloads call random.

A definition gives only a shape and a type. Where normal values would make no sense, its name is
the one clue, as it is for SOL-ExecBench. Unlike there, a norm's weight and bias stay random: ones
and zeros would pass a kernel that ignores them.
"""

import re
from typing import Any

from harness_min.formats.draft import FormatError, entry

_FLOATS = ("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
# type -> the range that SOL-ExecBench draws from
_INTEGERS = {
    "bool": (0, 2),
    "int8": (-128, 128),
    "uint8": (0, 256),
    **dict.fromkeys(("int16", "int32", "int64"), (-1024, 1024)),
}
# A pattern for the whole name -> what to make of the normal values `{x}`. The first match counts.
_MEANINGS = {
    r"probs|(attn|attention|routing)_weights": "{x}.softmax(-1)",
    r"(\w+_)?(r?std|var|variance)\d*": "({x}.abs() + 0.1)",
    r"(rope_)?cos(_cached)?": "{x}.cos()",
    r"(rope_)?sin(_cached)?": "{x}.sin()",
    r"A_cumsum": "(-{x}.sigmoid() / 10).cumsum(-1)",
    r"A_log|g": "(-{x}.sigmoid())",  # a decay. One called A is not told from a factor of a GEMM.
    r"\w+_mask": "({x} > 0)",
}


def expression(name: str, spec: Any, axes: dict[str, str], where: str) -> str:
    """`axes` maps a definition's names for its axes to the problem file's."""
    dtype = entry(spec, "dtype", str, where)
    if spec.get("shape") is None:  # a Python number
        return f"{_tensor(name, [], dtype, where)}.item()"
    shape = []
    for axis in map(str, entry(spec, "shape", list, where)):
        if axis not in axes and not (axis.isascii() and axis.isdigit()):
            raise FormatError(f"{where} has the axis {axis!r}, which the definition lacks.")
        shape.append(axes.get(axis) or str(int(axis)))
    return _tensor(name, shape, dtype, where)


def _tensor(name: str, shape: list[str], dtype: str, where: str) -> str:
    if dtype in _INTEGERS:
        low, high = _INTEGERS[dtype]
        return f"torch.randint({low}, {high}, [{', '.join(shape)}], dtype=torch.{dtype})"
    if dtype in ("float4_e2m1", "float4_e2m1fn_x2") and shape:  # two values to a byte
        packed = _tensor(name, [*shape[:-1], f"{shape[-1]} // 2"], "uint8", where)
        return f"{packed}.view(torch.float4_e2m1fn_x2)"
    if dtype not in _FLOATS:
        raise FormatError(f"{where} has the type {dtype!r}, for which there is no random draw.")
    sizes = f"[{', '.join(shape)}]"
    is_square = len(shape) > 1 and shape[-1] == shape[-2]
    if name in ("attention_mask", "causal_mask") and is_square:  # added to the scores
        return f"torch.full({sizes}, torch.finfo(torch.{dtype}).min, dtype=torch.{dtype}).triu(1)"
    normal = f"torch.randn({sizes})"
    if dtype.startswith("float8"):
        return f"{normal}.clamp(-2, 2).to(torch.{dtype})"
    for pattern, form in _MEANINGS.items():
        if re.fullmatch(pattern, name):
            return f"{form.format(x=normal)}.to(torch.{dtype})"
    if len(shape) > 1 and re.search(r"(^|_)(weight|proj)s?(_matrix)?\d*$", name):
        return f"({normal} / {shape[-1]} ** 0.5).to(torch.{dtype})"  # products keep their scale
    return f"torch.randn({sizes}, dtype=torch.{dtype})"
