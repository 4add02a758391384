"""Build CUDA C++ with NVRTC. This needs no GPU and no CUDA toolkit."""

import base64
import functools
import importlib.util
import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from harness_min import atomic
from harness_min.backends import cache, diagnostics, internals
from harness_min.backends.device_code import EMPTY_HEADERS, DeviceCode, device_code
from harness_min.backends.errors import BuildError, SetupError
from harness_min.backends.source import Source

_PRELUDE = (Path(__file__).parent / "include" / "prelude.h").read_text()
# With no GPU to ask, sources are checked against Hopper, which accepts all that the course uses.
DEFAULT_ARCH = "sm_90a"
_MISSING_HEADER = re.compile(r'(?:cannot|could not) open source file "([^"]+)"')
_CUDA_HEADER = re.compile(r"(crt|cuda|nv|cub|cooperative_groups)[/_.].*|mma\.h|vector_\w+\.h")
# NVRTC makes a global of every constant at file scope. ptxas has a symbol SMEM of its own, and
# from the second kernel on it adds the address of a global of that name to each shared access.
_CLASHES_WITH_PTXAS = re.compile(r"\.global .* SMEM\b")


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


def install_advice() -> str:
    """Name the extra that matches torch's own CUDA, since two majors in one process clash."""
    major = (version() or (0, 0))[0] or int((torch.version.cuda or "13").split(".")[0])
    return f'Run pip install ".[cuda{"12" * (major == 12)}]" in a checkout of Kernel Agent Lab.'


@functools.cache
def header_folders() -> tuple[Path, ...]:
    """Find CUDA's headers: first in the wheels that match NVRTC, then in a toolkit."""
    major = (version() or (0, 0))[0]
    spec = importlib.util.find_spec("nvidia")
    wheels = [Path(root) for root in (spec.submodule_search_locations or [])] if spec else []
    parts = ("cuda_runtime", "cuda_nvcc", "cuda_cccl", "curand") if major == 12 else (f"cu{major}",)
    roots = [wheel / part for wheel in wheels for part in parts]
    roots += [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ]
    roots.append(Path("/usr/local/cuda"))
    # CUDA 12 has mma.h's other half only in the large wheel of nvcc. CUDA 13's small one will do.
    roots += [wheel / "cu13" for wheel in wheels if major == 12]
    folders = (root / "include" / sub for root in roots for sub in ("", "cccl"))
    return tuple(folder for folder in folders if folder.is_dir())


def build(source: Source, arch: str, instances: Sequence[str] = ()) -> Cubin:
    """Compile for `arch`, such as "sm_90a", with template `instances` such as "scale<float>"."""
    if version() is None:
        raise SetupError(f"NVRTC, CUDA's run-time compiler, is not installed. {install_advice()}")
    code = device_code(source, instances)
    name = cache.key(source.identity(), code.text, arch, tuple(instances), version(), _PRELUDE)
    entry = cache.directory("nvrtc") / f"{name}.json"
    try:
        stored = json.loads(entry.read_bytes())
        return Cubin(**stored | {"cubin": base64.b64decode(stored["cubin"])})
    except (OSError, ValueError, TypeError, KeyError):
        pass  # not built yet, or damaged
    _require_architecture(arch)
    try:
        built = _build(source, code, arch, instances)
    except Rejection as rejection:
        if code.text == source.text:
            raise
        try:  # a macro may have hidden from the cut that a function is the GPU's
            built = _build(source, DeviceCode(source.text), arch, instances)
        except (Rejection, SetupError):
            raise rejection from None
    stored = asdict(built) | {"cubin": base64.b64encode(built.cubin).decode()}
    atomic.write(entry, json.dumps(stored))
    return built


def architectures() -> list[int]:
    """List the compute capabilities that this NVRTC builds for, as in 75 and 120."""
    from cuda.bindings import nvrtc

    return list(nvrtc.nvrtcGetSupportedArchs()[1])


def _require_architecture(arch: str) -> None:
    known, number = architectures(), int(re.sub(r"\D", "", arch) or 0)
    if number not in known:
        name, age = (
            ".".join(map(str, version() or ())),
            "an older" if number < min(known) else "a newer",
        )
        names = ", ".join(f"sm_{n}" for n in known)
        raise SetupError(
            f"NVRTC {name} cannot build for {arch}; it knows {names}. "
            f"Install a torch that was built for {age} CUDA, which brings its own NVRTC."
        )


def _build(source: Source, code: DeviceCode, arch: str, instances: Sequence[str]) -> Cubin:
    cubin, ptx, log, symbols = _compile(source, code, arch, instances)
    if _CLASHES_WITH_PTXAS.search(ptx):
        source = replace(source, options=(*source.options, "-DSMEM=SMEM_renamed"))
        cubin, ptx, log, symbols = _compile(source, code, arch, instances)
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
        virtual = arch.replace("sm_", "compute_")
        lowered = _compile(source, code, virtual, list(probes.values()))[3]
        for name, probe in probes.items():
            signatures[name] = _demangle(lowered[probe]).removesuffix("()")
    return Cubin(cubin, ptx, log, symbols, signatures)


def _demangle(symbol: str) -> str:
    return internals.demangle(symbol) if symbol.startswith("_Z") else symbol


def _compile(
    source: Source, code: DeviceCode, arch: str, expressions: Sequence[str]
) -> tuple[bytes, str, str, dict[str, str]]:
    from cuda.bindings import nvrtc

    headers = {"harness_min_prelude.h": _PRELUDE} | dict.fromkeys(EMPTY_HEADERS, "\n")
    options = [f"--gpu-architecture={arch}", "--pre-include=harness_min_prelude.h", "-lineinfo"]
    options += ["--ptxas-options=-v", *source.options]
    if not any(option.lstrip("-").startswith("std") for option in source.options):
        options.append("--std=c++17")
    options += [f"-I{folder}" for folder in (*source.include_folders(), *header_folders())]
    _, program = nvrtc.nvrtcCreateProgram(
        code.text.encode(),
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
            raise _rejection(text("ProgramLog"), source, code, arch, expressions)
        lowered = {
            name: nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode()
            for name in expressions
        }
        return fetch("CUBIN"), text("PTX"), text("ProgramLog"), lowered
    finally:
        nvrtc.nvrtcDestroyProgram(program)


class Rejection(BuildError):
    """NVRTC's refusal of a source. The message is short, and `log` has all that it said."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


def _rejection(
    log: str, source: Source, code: DeviceCode, arch: str, instances: Sequence[str]
) -> Exception:
    shown = re.sub(r"__nv_name_map:\d+", ", ".join(instances), diagnostics.brief(log, source))
    if (missing := _MISSING_HEADER.search(log)) and _CUDA_HEADER.fullmatch(missing[1]):
        return SetupError(f"{shown}\nCUDA's headers are not installed. {install_advice()}")
    if missing and missing[1].startswith("curand"):
        return SetupError(f"{shown}\ncuRAND's headers come with a CUDA toolkit. Set CUDA_HOME.")
    undefined = re.findall(r'identifier "(\w+)" is undefined', shown)
    if name := next((name for name in undefined if name in code.host_names), None):
        shown += f"\n{name} belongs to the host. A kernel can use it only if it is __device__."
    elif code.absent_headers:
        shown += f"\n{', '.join(code.absent_headers)} could not be found. Give its folder with -I."
    return Rejection(f"The CUDA source does not compile for {arch}:\n{shown}", log)
