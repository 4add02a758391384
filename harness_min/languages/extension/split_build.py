"""Give nvcc only a file's kernels, and its host code to the C++ compiler.

nvcc reads torch's headers three times, one after another, and they are nearly all of a build. With
the file in two, they are read once, while the kernels compile. The host code calls each kernel
through the stub that nvcc makes for it, just as nvcc's own translation of `<<<...>>>` does.

Only plain files are split, in which nothing else crosses between the two sides.
"""

import re

from harness_min.backends.cpu import toolchain
from harness_min.backends.outline import (
    Declaration,
    Token,
    blank,
    directive,
    edited,
    outline,
    tokenize,
)
from harness_min.languages.extension import launch_syntax
from harness_min.languages.extension.project import Unit

_SPACES = {"__global__", "__device__"}
# They join the two sides in other ways, or tell the two compilers apart.
_CROSSING = {"__host__", "__constant__", "__managed__", "__CUDACC__", "__CUDA_ARCH__", "__NVCC__"}
_TORCH_NAME = re.compile(r"torch|at|c10|py|pybind11|(AT|C10|TORCH|CUDA_KERNEL)_\w+")
_TORCH_HEADER = re.compile(r'\s*#\s*include\s*[<"](torch|ATen|c10|THC|pybind11)/')
# nvcc gives host code its own overloads of these.
_CUDAS_MATH = re.compile(r"(?<![\w.:>])(u?(ll)?(min|max)|pow|rsqrtf?|exp10f?|sinpi|cospi)\s*\(")
_OPTION_OF_NO_MEANING = re.compile(r"-O\d|-g|-w|-W[\w-]+|-fPIC|-I.*|-std=c\+\+\d+")
_AS_NVCC_BEGINS = """#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <cuda_runtime.h>
extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, size_t = 0, struct CUstream_st* = 0);
"""
_AS_TORCH_INCLUDES = {"assert.h": "", "float.h": "", "limits.h": "", "stdint.h": "", "stdio.h": ""}
_AS_TORCH_INCLUDES |= dict.fromkeys(("algorithm", "limits", "type_traits"), r"\bstd\b")
_AS_TORCH_INCLUDES |= {"cuda_fp16.h": "half", "cuda_bf16.h": "bfloat16"}


def split(unit: Unit, host_options: tuple[str, ...]) -> tuple[str, str] | None:
    """Return the text for nvcc and the text for the C++ compiler, whose options are given."""
    text = unit.source.text
    tokens = tokenize(text)
    declarations = outline(tokens)
    on_device = [d for d in declarations if _SPACES & set(d.head)]
    if not _options_agree(unit.options, host_options) or not _is_plain(unit, tokens, on_device):
        return None
    code = [token for token in tokens if directive(token) is None]
    host = edited(text, [*_prototypes(text, code, on_device), *_launches(code)])
    kernels = "|".join(name for d in on_device for name in d.names)
    calls = re.findall(rf"(?<![\w.>])(?:{kernels}) \(", " ".join(t[0] for t in tokenize(host)))
    expected = sum("__global__" in d.head for d in on_device) + len(
        list(launch_syntax.launches(code))
    )
    if len(calls) != expected or _CUDAS_MATH.search(host) or "<<<" in host:
        return None
    erased = [d for d in declarations if d not in on_device and _is_for_the_host(d)]
    edits = [(d.start, d.end, blank(text[d.start : d.end])) for d in erased]
    device = edited(text, edits + [(*t.span(), "") for t in tokens if _TORCH_HEADER.match(t[0])])
    headers = [name for name, need in _AS_TORCH_INCLUDES.items() if re.search(need, device)]
    includes = "".join(f"#include <{name}>\n" for name in headers)
    start = f'#line 1 "{unit.name}"\n'
    return includes + start + device, _AS_NVCC_BEGINS + includes + start + host


def _options_agree(device: tuple[str, ...], host: tuple[str, ...]) -> bool:
    macros = toolchain.macros(host)
    if any(
        re.match("-Xcompiler|--compiler-options|-ccbin|.*default-stream|-rdc", o) for o in device
    ):
        return False
    others = (option for option in host if option not in macros)
    return macros == toolchain.macros(device) and all(map(_OPTION_OF_NO_MEANING.fullmatch, others))


def _is_plain(unit: Unit, tokens: list[Token], on_device: list[Declaration]) -> bool:
    code = " ".join(token[0] for token in tokens)
    if (
        len(unit.texts) > 1
        or unit.words & _CROSSING
        or re.search(r"namespace (\{|at|c10|torch)", code)
    ):
        return False
    # Each __global__ and __device__ must be a plain function's, and not in a macro or a class.
    if len(re.findall("|".join(_SPACES), code)) != len(on_device) or not on_device:
        return False
    for function in on_device:
        if function.kind != "function" or any(map(_TORCH_NAME.fullmatch, function.words)):
            return False
        if "__global__" in function.head and {"template", "static", "inline"} & set(function.head):
            return False
    return True


def _is_for_the_host(declaration: Declaration) -> bool:
    if any(map(_TORCH_NAME.fullmatch, declaration.words)) or declaration.kind == "macro":
        return True
    shared = {"constexpr", "typedef", "using", "namespace", "static_assert"} & set(declaration.head)
    is_constant = declaration.kind == "other" and "const" in declaration.head
    return not (shared or is_constant or declaration.kind == "type")


def _prototypes(
    text: str, code: list[Token], on_device: list[Declaration]
) -> list[launch_syntax.Edit]:
    edits = []
    for function in on_device:
        if "__global__" not in function.head:
            edits.append((function.start, function.end, blank(text[function.start : function.end])))
            continue
        head = [t for t in code if function.start <= t.start() < (function.body or function.end)]
        marks = [t for t in head if t[0] == "__global__"] + launch_syntax.launch_bounds(head)
        edits += [(*token.span(), "") for token in marks]
        if function.body:
            edits.append(
                (function.body, function.end, ";" + blank(text[function.body : function.end]))
            )
    return edits


def _launches(code: list[Token]) -> list[launch_syntax.Edit]:
    edits = []
    for launch in launch_syntax.launches(code):
        first = launch.opening - 1
        while code[first - 1][0] == "::":
            first -= 1 + code[first - 2][0].isidentifier()
        start, end = launch.span
        push = f"(__cudaPushCallConfiguration({launch.configuration}) ? (void)0 : "
        edits.append((*code[first].span(), push + code[first][0]))
        edits += [(start, end, blank(code[0].string[start:end])), (*launch.closer.span(), "))")]
    return edits
