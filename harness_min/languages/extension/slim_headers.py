"""Spare nvcc the thousands of torch's headers that an extension does not use.

`torch/extension.h` declares every operator, the autograd engine, the JIT and all of `torch::nn`.
A folder that comes first on the include path replaces it, and its like, with torch's own headers
for tensors and for the operators that the sources name. Nothing is imitated, and each name that is
visible has all its overloads. So a source either means the same, or does not compile, and then it
is built again in full.
"""

import re
from pathlib import Path

from harness_min import atomic
from harness_min.backends import cache
from harness_min.languages.extension import torch_headers
from harness_min.languages.extension.project import Project, Unit

# What the slim headers lack, so that trying them would only waste time.
_NEEDS_EVERYTHING = {"nn", "autograd", "jit", "optim", "indexing", "IValue", "requires_grad"}
_NEEDS_EVERYTHING |= {"from_blob", "linalg", "special", "fft", "class_"}
# With fewer headers a test of one of their macros could quietly go the other way.
_TESTS_A_MACRO = re.compile(
    r"^\s*#\s*(?:if|elif)(?:\\\n|.)*?\b(?:TORCH_(?!EXTENSION_NAME)|AT_|C10_|CAFFE2|_?PY|Py|THP|USE_)",
    re.MULTILINE,
)
_ENTRANCES = ("torch/extension.h", "torch/torch.h", "torch/all.h", "torch/types.h", "ATen/ATen.h")
_USED_BY_TORCH = {"empty_like", "var", "var_mean", "std", "std_mean"}  # in the headers below
_TENSORS = (
    "ATen/core/Tensor.h",
    "ATen/core/LegacyTypeDispatch.h",
    "ATen/core/grad_mode.h",
    "ATen/DeviceGuard.h",
    "ATen/Dispatch.h",
    "ATen/Formatting.h",
    "ATen/Functions.h",
    "ATen/TensorOperators.h",
    "c10/core/InferenceMode.h",
)


def folder_for(project: Project) -> Path | None:
    """Write the slim headers for a project, unless it is plain that they will not do."""
    if not all(map(_may_be_slim, project.units)):
        return None
    words = frozenset().union(*(unit.words for unit in project.units))
    operators = torch_headers.operators_among(words | _USED_BY_TORCH)
    headers = {
        "ATen/Functions.h": _functions(operators, words),
        "ATen/ATen.h": "#pragma once\n" + "".join(f"#include <{name}>\n" for name in _TENSORS),
        "torch/types.h": _types(words),
        "torch/extension.h": _extension(project),
        "torch/torch.h": "#include <torch/extension.h>\n",
    }
    folder = cache.directory("extensions") / f"headers-{cache.key(headers)}"
    for name, text in headers.items():
        if not (folder / name).is_file():  # ninja would rebuild for a newer one
            atomic.write(folder / name, text)
    return folder


def _may_be_slim(unit: Unit) -> bool:
    text = "\n".join(unit.texts)
    if unit.words & _NEEDS_EVERYTHING or _TESTS_A_MACRO.search(text):
        return False
    if re.search(r"::\s*tensor\s*\(|\bindex(_put_)?\s*\(\s*{|torch/(all|script|python)\.h", text):
        return False
    # Python.h decides which overloads of C's functions g++ sees, and only extension.h brings it.
    includes = [name for name in _ENTRANCES if name in text]
    return unit.is_cuda or not includes or "torch/extension.h" in includes


def _functions(operators: list[str], words: frozenset[str]) -> str:
    def needed(include: re.Match[str]) -> str:
        is_context = include[1] is None
        return include[0] * (("globalContext" in words) if is_context else include[1] in operators)

    text = torch_headers.read("ATen/Functions.h")
    return re.sub(r"#include <ATen/(?:ops/(\w+)|Context)\.h>\n", needed, text)


def _types(words: frozenset[str]) -> str:
    """torch's own factories differ from ATen's only for `requires_grad`, which is not in use."""
    library = any(word.startswith("TORCH_LIBRARY") for word in words)
    text = torch_headers.read("torch/types.h")
    text = re.sub(r"#include <torch/csrc/autograd/.*\n", "", text)
    text = text if library else text.replace("#include <torch/library.h>\n", "")
    factories = torch_headers.read("torch/csrc/autograd/generated/variable_factories.h")
    definitions = re.finditer(
        r"^(inline at::Tensor (\w+)\(.*\) {)\n.*\n  return autograd::make_variable\((.*), /\*req",
        factories,
        re.MULTILINE,
    )
    kept = [f"{found[1]} return {found[3]}; }}\n" for found in definitions if found[2] in words]
    return f"#pragma once\n{text}\nnamespace torch {{\n{''.join(kept)}}}\n"


def _extension(project: Project) -> str:
    """pybind11 is a third of the rest, and a CUDA file seldom uses it."""
    binding = re.compile(r"py|pybind11|PYBIND11_\w+|Py\w+|wrap_pybind_function")
    needed = any(binding.fullmatch(w) for unit in project.units if unit.is_cuda for w in unit.words)
    return (
        f"#pragma once\n#if {int(needed)} || !defined(__CUDACC__)\n"
        "#include <torch/csrc/Exceptions.h>\n#endif\n#include <torch/types.h>\n"
    )
