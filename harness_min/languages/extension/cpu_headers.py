"""Stand-ins for the headers of torch and CUDA, which lead to those in include/hm."""

import re
from pathlib import Path

import torch

from harness_min import atomic
from harness_min.backends.cpu import rejections, toolchain
from harness_min.languages.extension import operators, torch_headers
from harness_min.languages.extension.project import Unit

FOLDER = Path(__file__).resolve().parent
INCLUDE = FOLDER / "include"

_TORCH = "#include <hm/bindings.h>\n#include <hm/dispatch.h>\n"
_RUNTIME = "#include <hm/runtime_api.h>\n"
_ASSERT = """#undef assert
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#define assert(condition) ((condition) ? (void)0 : hm_stop("assert", #condition))
#endif
#include "abi.h"
"""
_RUNTIME_HEADERS = ["cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "device_launch_parameters.h"]
_RUNTIME_HEADERS += ["vector_types.h", "vector_functions.h", "device_functions.h", "driver_types.h"]
# The runner has these for kernels.
_DEVICE_HEADERS = ["cuda_fp16.h", "cuda_bf16.h", "math_constants.h", "cooperative_groups.h"]


def write(unit: Unit, folder: Path) -> None:
    """Write the headers that nearly every source needs. The rest wait until one is missed."""
    headers = dict.fromkeys(_RUNTIME_HEADERS, _RUNTIME) | operators.declarations(unit.words)
    headers |= {name: f"{_RUNTIME}#include_next <{name}>\n" for name in _DEVICE_HEADERS}
    headers |= dict.fromkeys(("assert.h", "cassert"), _ASSERT)
    headers |= dict.fromkeys(("torch/extension.h", "torch/types.h"), _TORCH)
    for name, text in headers.items():
        atomic.write(folder / name, text)


def of_torch(name: str) -> str | None:
    """Stand in for a header that the installed torch has."""
    if not torch_headers.find(name):
        return None
    text = _TORCH
    if re.match(r"(ATen|c10)/(native/)?(cuda|cudnn)/|THC/", name):
        text += "#include <hm/streams.h>\n"
    if "Guard" in name:
        text += "#include <hm/guards.h>\n" * ("cuda" in name)
    return text + "#include <hm/gpu_atomics.h>\n" * ("Atomic" in name)


def is_of_a_library(name: str) -> bool:
    """May a machine with a CUDA toolkit have this header?"""
    return rejections.is_cuda_header(name) or bool(
        re.fullmatch(r"(Python|\w+_functions|\w+_types)\.h", name)
    )


def flags() -> list[str]:
    """What the headers in include/hm need to be compiled with."""
    major, _, minor = (torch.version.cuda or "13.0").partition(".")
    takes_type = "DeprecatedTypeProperties" in torch_headers.read("ATen/Dispatch.h")
    return [
        f"-I{INCLUDE}",
        f"-I{toolchain.INCLUDE}",
        f"-DHM_CUDA_VERSION={1000 * int(major) + 10 * int(minor)}",
        f"-DHM_DISPATCHES_ON_TYPE={int(takes_type)}",
    ]
