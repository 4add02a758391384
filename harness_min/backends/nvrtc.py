"""Build CUDA C++ with NVRTC. This needs no GPU and no CUDA toolkit."""

import base64
import functools
import importlib.util
import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from harness_min import atomic
from harness_min.backends import cache, internals
from harness_min.backends.errors import BuildError, SetupError
from harness_min.backends.source import Source

_PRELUDE = (Path(__file__).parent / "include" / "prelude.h").read_text()
_HOST_HEADERS = [
    *(f"{name}.h" for name in ("assert", "float", "limits", "math", "stddef", "stdint", "stdio")),
    *(f"c{name}" for name in ("assert", "float", "limits", "math", "stddef", "stdint", "stdio")),
    *("stdlib.h", "cstdlib", "cuda.h", "cuda_runtime.h", "device_launch_parameters.h"),
]
# With no GPU to ask, sources are checked against Hopper, which accepts all that the course uses.
DEFAULT_ARCH = "sm_90a"
INSTALL = 'pip install ".[cuda]" in a checkout of Kernel Agent Lab'


@dataclass(frozen=True)
class Cubin:
    """One source, compiled for one architecture."""

    cubin: bytes
    ptx: str
    log: str  # ptxas's report of registers, shared memory and spills, and any warnings
    symbols: dict[str, str]  # a kernel's name in C++ -> its name in the cubin
    signatures: dict[str, str]  # a kernel's name in C++ -> its demangled type


@functools.cache
def version() -> tuple[int, int] | None:
    """Return NVRTC's version, or None where it is not installed."""
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError):
        return None
    return major, minor


@functools.cache
def header_folders() -> tuple[Path, ...]:
    """Find CUDA's headers: first in the wheels that match NVRTC, then in a toolkit."""
    major = (version() or (0, 0))[0]
    spec = importlib.util.find_spec("nvidia")
    wheels = [Path(root) for root in (spec.submodule_search_locations or [])] if spec else []
    parts = ("cuda_runtime", "cuda_nvcc", "cuda_cccl") if major == 12 else (f"cu{major}",)
    roots = [wheel / part for wheel in wheels for part in parts]
    roots += [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ]
    roots.append(Path("/usr/local/cuda"))
    folders = (root / "include" / sub for root in roots for sub in ("", "cccl"))
    return tuple(folder for folder in folders if folder.is_dir())


def build(source: Source, arch: str, instances: Sequence[str] = ()) -> Cubin:
    """Compile for `arch`, such as "sm_90a", with template `instances` such as "scale<float>"."""
    if version() is None:
        raise SetupError(f"NVRTC, CUDA's run-time compiler, is not installed. Run {INSTALL}.")
    name = cache.key(source.identity(), arch, tuple(instances), version(), _PRELUDE)
    entry = cache.directory("nvrtc") / f"{name}.json"
    try:
        stored = json.loads(entry.read_bytes())
        return Cubin(**stored | {"cubin": base64.b64decode(stored["cubin"])})
    except (OSError, ValueError, TypeError, KeyError):
        pass  # not built yet, or damaged
    built = _build(source, arch, instances)
    stored = asdict(built) | {"cubin": base64.b64encode(built.cubin).decode()}
    atomic.write(entry, json.dumps(stored))
    return built


def _build(source: Source, arch: str, instances: Sequence[str]) -> Cubin:
    cubin, ptx, log, symbols = _compile(source, arch, instances)
    for symbol in re.findall(r"\.entry\s+([\w$]+)", ptx):
        if symbol not in symbols.values():
            name = _demangle(symbol).replace("(anonymous namespace)::", "")
            symbols[name.split("(")[0].removeprefix("void ")] = symbol
    signatures = {name: _demangle(symbol) for name, symbol in symbols.items()}
    probes = {
        name: f"harness_min_signature<decltype(&{name})>"
        for name, symbol in symbols.items()
        if name == symbol
    }
    if probes:
        lowered = _compile(source, arch.replace("sm_", "compute_"), list(probes.values()))[3]
        for name, probe in probes.items():
            signatures[name] = _demangle(lowered[probe]).removesuffix("()")
    return Cubin(cubin, ptx, log, symbols, signatures)


def _demangle(symbol: str) -> str:
    return internals.demangle(symbol) if symbol.startswith("_Z") else symbol


def _compile(
    source: Source, arch: str, expressions: Sequence[str]
) -> tuple[bytes, str, str, dict[str, str]]:
    from cuda.bindings import nvrtc

    headers = {"harness_min_prelude.h": _PRELUDE} | dict.fromkeys(_HOST_HEADERS, "\n")
    options = [f"--gpu-architecture={arch}", "--pre-include=harness_min_prelude.h", "-lineinfo"]
    options += ["--ptxas-options=-v", *source.options]
    if not any(option.lstrip("-").startswith("std") for option in source.options):
        options.append("--std=c++17")
    options += [f"-I{folder}" for folder in (*source.include_folders(), *header_folders())]
    _, program = nvrtc.nvrtcCreateProgram(
        source.text.encode(),
        Source.NAME.encode(),
        len(headers),
        [text.encode() for text in headers.values()],
        [name.encode() for name in headers],
    )

    def fetch(what: str) -> bytes:
        buffer = bytearray(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1])
        if buffer:
            getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return bytes(buffer)

    def text(what: str) -> str:
        return fetch(what).rstrip(b"\0").decode(errors="replace")

    try:
        for expression in expressions:
            nvrtc.nvrtcAddNameExpression(program, expression.encode())
        flags: list[Any] = [option.encode() for option in options]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = source.relocate(text("ProgramLog")).strip()
            if re.search(r'cannot open source file "(crt/|cuda_|mma\.h|cuda/|nv/)', log):
                raise SetupError(f"{log}\nCUDA's headers are not installed. Run {INSTALL}.")
            raise BuildError(f"The CUDA source does not compile for {arch}:\n{log}")
        lowered = {
            name: nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode()
            for name in expressions
        }
        return fetch("CUBIN"), text("PTX"), text("ProgramLog"), lowered
    finally:
        nvrtc.nvrtcDestroyProgram(program)
