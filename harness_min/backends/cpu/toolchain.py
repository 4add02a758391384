"""Build a source into a program with the host's C++ compiler."""

import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from harness_min import atomic
from harness_min.backends import cache
from harness_min.backends.cpu import rejections
from harness_min.backends.cpu.assembly import align_copies, annotate
from harness_min.backends.cpu.rewrite import Rewritten, rewrite
from harness_min.backends.errors import SetupError, Unsupported
from harness_min.backends.source import Source

_HERE = Path(__file__).resolve().parent
_INCLUDE = _HERE / "include"
_INSTALL = (
    "Install g++ 11 or clang++ 14, or newer: `sudo apt install g++` on Debian, Ubuntu and WSL, "
    "`xcode-select --install` on macOS. CXX chooses among several."
)
# As under NVRTC, these may be included, and add nothing.
_EMPTY_HEADERS = [
    *(f"{name}.h" for name in ("assert", "float", "limits", "math", "stddef", "stdint", "stdio")),
    *(f"c{name}" for name in ("assert", "float", "limits", "math", "stddef", "stdint", "stdio")),
    *("stdlib.h", "cstdlib", "cuda.h", "cuda_runtime.h", "device_launch_parameters.h"),
    *("cuda_runtime_api.h", "vector_types.h", "vector_functions.h"),
]
# Unoptimised, so that each access in the source is one call of a hook, whatever the compiler.
_KERNEL_FLAGS = (
    "-O0 -g1 -w -fPIE -fsanitize=thread,alignment -fno-builtin -fno-exceptions -fno-rtti -fwrapv "
    "-fsigned-char -fno-strict-aliasing -ffp-contract=off -fno-threadsafe-statics "
    "-fno-stack-protector -fsanitize=shift-exponent,float-cast-overflow,integer-divide-by-zero"
)
_GCC_FLAGS = (
    "--param=tsan-distinguish-volatile=1 -fsanitize-coverage=trace-pc -Wno-narrowing "
    "-gstatement-frontiers -fmax-errors=5 -fno-diagnostics-show-caret"
)
_CLANG_FLAGS = (
    "-mllvm -tsan-distinguish-volatile -mllvm -tsan-instrument-read-before-write "
    "-fsanitize-coverage=bb,no-prune,trace-pc -Wno-c++11-narrowing -ferror-limit=5 "
    "-fno-caret-diagnostics"
)


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str

    def run(self, *arguments: str | Path, folder: Path) -> str | None:
        """Return the compiler's complaints if it fails."""
        done = subprocess.run(
            [*self.command, *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        return (done.stderr or f"exit status {done.returncode}") if done.returncode else None


def compiler() -> Compiler:
    """Find the compiler that CXX names, or else the first usual one."""
    if os.name != "posix":
        raise Unsupported("CUDA C++ runs on the CPU under Linux and macOS. On Windows, use WSL.")
    if named := os.environ.get("CXX", "").strip():
        program, *flags = shlex.split(named)
        if not (path := shutil.which(program)):
            raise Unsupported(f"CXX is {named!r}, which is not a program here. {_INSTALL}")
        return _identify((path, *flags))
    if not (path := next(filter(None, map(shutil.which, ("g++", "clang++", "c++"))), None)):
        raise Unsupported(f"Running CUDA C++ on the CPU needs a C++ compiler. {_INSTALL}")
    return _identify((path,))


@functools.cache
def _identify(command: tuple[str, ...]) -> Compiler:
    done = subprocess.run([*command, "--version"], capture_output=True, text=True)
    if done.returncode:
        raise Unsupported(f"{command[0]} does not run: {done.stderr.strip()} {_INSTALL}")
    return Compiler(command, done.stdout.partition("\n")[0])


@dataclass(frozen=True)
class Executable:
    """A program that can launch each kernel of `signatures`, numbered in that order."""

    program: str
    signatures: dict[str, str]
    places: list[tuple[str, int]]
    needs_lockstep: bool


def build(source: Source, instance: str | None = None) -> Executable:
    """Build the plain kernels, or one template `instance` such as "scale<float>"."""
    tools = compiler()
    folder = cache.directory("cpu")
    program = folder / cache.key(source.identity(), instance, tools, _own_text())
    entry = program.with_suffix(".json")
    try:
        stored = Executable(**json.loads(entry.read_bytes()) | {"program": str(program)})
        if program.is_file():
            return stored
    except (OSError, ValueError, TypeError):
        pass  # not built yet, or damaged
    with tempfile.TemporaryDirectory(dir=folder) as scratch, ThreadPoolExecutor(1) as beside:
        work = Path(scratch)
        runtime = beside.submit(_runtime, tools, work)
        rewritten, names = _compile(tools, source, instance, work)
        annotated = annotate((work / "kernel.s").read_text(errors="replace"), str(_HERE))
        (work / "kernel.s").write_text(annotated.text)
        if log := tools.run("kernel.s", runtime.result(), "-o", "kernel", "-lm", folder=work):
            raise rejections.explain(source, log, instance)
        os.replace(work / "kernel", program)
    built = Executable(
        str(program),
        dict(zip(names, annotated.signatures, strict=True)),
        annotated.places,
        rewritten.needs_lockstep,
    )
    atomic.write(entry, json.dumps(asdict(built)))
    return built


@functools.cache
def _own_text() -> str:
    files = [*_HERE.glob("*/**/*.h"), *_HERE.glob("*/*.cpp"), _HERE.parent / "include/prelude.h"]
    files += [_HERE / name for name in ("assembly.py", "rewrite.py", "toolchain.py")]
    return cache.key([path.read_bytes() for path in sorted(files)])


def _runtime(tools: Compiler, work: Path) -> Path:
    built = cache.directory("cpu") / f"runtime-{cache.key(tools, _own_text())}.o"
    if not built.is_file():
        flags = ["-std=c++17", "-O1", "-w", "-fPIE", "-fno-exceptions", "-c", "-o", "runtime.o"]
        if log := tools.run(*flags, _HERE / "runtime" / "main.cpp", folder=work):
            raise SetupError(f"{tools.version} cannot build the CPU runner. {_INSTALL}\n{log}")
        os.replace(work / "runtime.o", built)
    return built


def _compile(
    tools: Compiler, source: Source, instance: str | None, work: Path
) -> tuple[Rewritten, list[str]]:
    """Write kernel.s, and return the kernels that it can launch."""
    (work / "empty").mkdir()
    for name in _EMPTY_HEADERS:
        (work / "empty" / name).touch()
    # The instance is preprocessed too, since its arguments may be macros.
    ending = f'\n#line 1 "<launch>"\nconstexpr auto hm_instance = &{instance};' if instance else ""
    (work / Source.NAME).write_text(f"{source.text}\n{ending}\n", encoding="utf-8")
    options = " ".join(source.options)
    standard = "-std=c++20" if re.search(r"-std[= ]c\+\+2", options) else "-std=c++17"
    folders = [_INCLUDE, "empty", *(folder.resolve() for folder in source.include_folders())]
    flags = [standard, "-w", "-nostdinc", *(f"-I{f}" for f in folders), *_macros(source.options)]
    flags += ["-include", str(_INCLUDE / "device.h")]
    if log := tools.run("-E", "-x", "c++", *flags, Source.NAME, "-o", "cuda.ii", folder=work):
        raise rejections.explain(source, log, instance)
    preprocessed = (work / "cuda.ii").read_text(encoding="utf-8", errors="replace")

    errors = ""
    for inline in (True, False):  # g++ refuses to inline a recursive function
        rewritten = rewrite(preprocessed, str(_HERE), inline)
        plain = [name for name in rewritten.kernels if rewritten.kernels.count(name) == 1]
        entries = _entries(["hm_instance"] if instance else [f"&{name}" for name in plain])
        (work / "kernel.ii").write_text(rewritten.text + entries, encoding="utf-8")
        if not (errors := _instrument(tools, standard, work) or ""):
            return rewritten, [instance] if instance else plain
        if "always_inline" not in errors:
            break
    if re.search(r"unrecognized command|invalid .?--param|[Uu]nknown (command line )?arg", errors):
        raise Unsupported(f"{tools.version} is too old for the CPU runner. {_INSTALL}")
    raise rejections.explain(source, errors, instance)


def _instrument(tools: Compiler, standard: str, work: Path) -> str | None:
    flags = ["-S", standard, *_KERNEL_FLAGS.split()]
    if "clang" not in tools.version:
        return tools.run(*flags, *_GCC_FLAGS.split(), "kernel.ii", folder=work)
    flags += _CLANG_FLAGS.split()
    front_end = ["-emit-llvm", "-Xclang", "-disable-llvm-passes"]
    if log := tools.run(*flags, *front_end, "kernel.ii", folder=work):
        return log
    (work / "kernel.ll").write_text(align_copies((work / "kernel.ll").read_text()))
    return tools.run(*flags, "kernel.ll", folder=work)


def _macros(options: tuple[str, ...]) -> list[str]:
    spelt = (
        re.sub(r"^--(?:(d)efine|(u)ndefine)-macro=", lambda m: "-D" if m[1] else "-U", option)
        for option in options
    )
    return [option[:2] + option[2:].strip() for option in spelt if re.match(r"-[DU].", option)]


def _entries(kernels: list[str]) -> str:
    launchers = [f"hm::Launcher<{number}, {kernel}>" for number, kernel in enumerate(kernels)]
    rows = "".join(f"{{{launcher}::call, {launcher}::sizes}}, " for launcher in launchers)
    return f'\n# 1 "{_INCLUDE}/entries"\nconst hm::Entry hm_entries[] = {{{rows}{{}}}};\n'
