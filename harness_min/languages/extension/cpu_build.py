"""Build an extension into one program for the CPU runner: its host code and its kernels."""

import functools
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness_min import atomic
from harness_min.backends import cache, diagnostics, nvrtc
from harness_min.backends.cpu import assembly, omissions, rejections, toolchain
from harness_min.backends.cpu.compilers import ABSENT, Compiler, compiler
from harness_min.backends.cpu.preprocessed import Preprocessed
from harness_min.backends.cpu.toolchain import Executable
from harness_min.backends.diagnostics import Diagnostic
from harness_min.backends.outline import outline, tokenize
from harness_min.languages.extension import cpu_headers, launch_syntax, torch_headers
from harness_min.languages.extension.cpu_errors import Errors
from harness_min.languages.extension.cpu_headers import FOLDER, INCLUDE
from harness_min.languages.extension.project import Project, Unit

# Most sources compile with the first, in half the time.
_DIALECTS = (["-std=c++17"], ["-std=c++20", "-include", "hm/messages.h", "-include", "hm/wide.h"])
_UNDEFINED = re.compile(
    r"undefined (?:reference to|symbol:) [`']?([^'\n]+)|^\s+\"(.+)\", referenced", re.M
)


def build(project: Project) -> Executable:
    tools = compiler()
    sources = [(unit.name, unit.source.identity()) for unit in project.units]
    versions = (tools, toolchain.own_version(), _own_version(), nvrtc.version())
    key = (sources, project.libraries, versions, torch_headers.read("ATen/core/TensorBody.h"))
    return toolchain.cached(key, lambda work: _build(tools, project, work))


@functools.cache
def _own_version() -> str:
    files = [*FOLDER.glob("*.py"), *INCLUDE.glob("hm/*"), *FOLDER.glob("runtime/*")]
    return cache.key([path.read_bytes() for path in sorted(files)], cpu_headers.flags())


def _host_library(tools: Compiler) -> Path:
    files = [*INCLUDE.glob("hm/*"), *FOLDER.glob("runtime/*"), *toolchain.INCLUDE.glob("*.h")]
    version = cache.key([path.read_bytes() for path in sorted(files)])
    return tools.library(FOLDER / "runtime" / "host.cpp", cpu_headers.flags(), version)


def _build(tools: Compiler, project: Project, work: Path) -> Executable:
    # The linker keeps the first copy of an inline function, and kernels need instrumented ones.
    units = sorted(project.units, key=lambda unit: not unit.is_cuda)
    builders = [_Builder(tools, project, unit, work / str(n)) for n, unit in enumerate(units)]
    with ThreadPoolExecutor(3) as pool:
        libraries = [pool.submit(make, tools) for make in (_host_library, toolchain.runtime)]
        objects = list(pool.map(_Builder.compile, builders))
        objects += [library.result() for library in libraries]
    places: dict[tuple[str, int], int] = {}
    instrumented = [path for path in objects if path.suffix == ".s"]
    for number, path in enumerate(instrumented):
        text = path.read_text(errors="replace")
        path.write_text(assembly.annotate(text, _own_folders(path.parent), places, number))
    (work / "tables.s").write_text(assembly.line_tables(len(instrumented)))
    if log := tools.run(*objects, "tables.s", "-o", "program", "-lm", "-pthread", folder=work):
        raise _link_error(project, log)
    needs_lockstep = any(builder.needs_lockstep for builder in builders)
    return Executable(str(work / "program"), {}, list(places), needs_lockstep, {})


def _own_folders(work: Path) -> tuple[str, ...]:
    relative = ("stand-ins/", f"{ABSENT}/")
    return (str(toolchain.FOLDER), str(FOLDER), *relative, *(str(work / name) for name in relative))


def _link_error(project: Project, log: str) -> Exception:
    if "multiple definition" in log or "duplicate symbol" in log:
        twice = re.search(r"(?:multiple definition of|duplicate symbol:?) [`']?([^'\n]+)", log)
        name = twice[1].replace("hm_module(pybind11::module_&)", "PYBIND11_MODULE") if twice else ""
        return project.failure(f"{name} is defined in two of its files.")
    if not (found := _UNDEFINED.search(log)):
        return rejections.refusal("this extension", diagnostics.brief(log, project))
    symbol = found[1] or found[2]
    name = (
        symbol.partition("(")[0].partition("<")[0].split()[-1].rpartition("::")[2].partition("[")[0]
    )
    declared = {
        n for u in project.units for t in u.texts for d in outline(tokenize(t)) for n in d.names
    }
    if name not in declared or project.libraries or rejections.LIBRARY_NAME.fullmatch(name):
        return rejections.refusal(rejections.in_words(symbol), "")
    return project.failure(
        f"{symbol} is declared, but not defined. Its declaration and its definition must have the "
        "same name and the same parameter types."
    )


class _Builder:
    """Compiles one unit, in a folder of its own."""

    def __init__(self, tools: Compiler, project: Project, unit: Unit, work: Path) -> None:
        self._tools, self._unit, self._work = tools, unit, work
        self._errors = Errors(project, unit)
        self._product = work / "unit.s"
        self.needs_lockstep = False

    def compile(self) -> Path:
        """Return instrumented assembly for a CUDA file, and else an object file."""
        cpu_headers.write(self._unit, self._work / "stand-ins")
        atomic.write(self._work / self._unit.name, self._unit.source.text + "\n")
        if self._unit.is_cuda:
            self._require_one_reading()
            self._errors.require_what_nvcc_would()
        lean, full = _DIALECTS
        if self._attempt(lean[:1], self._preprocess(lean)):
            attempt = functools.partial(self._attempt, full[:1])
            errors = self._errors
            omissions.compile_the_rest(
                self._preprocess(full), attempt, errors.construct, errors.refusal
            )
        return self._product

    def _require_one_reading(self) -> None:
        """nvcc defines __CUDA_ARCH__ only when it reads a file for the GPU. Here it always is."""
        for text in self._unit.texts:
            for found in outline(tokenize(text)):
                body = text[found.start : found.end]
                if "<<<" in body and "__CUDA_ARCH__" in body:
                    raise rejections.refusal("host code that tests __CUDA_ARCH__", "")

    def _preprocess(self, dialect: Sequence[str]) -> Preprocessed:
        unit = self._unit
        flags = [dialect[0], "-Istand-ins", *cpu_headers.flags(), "-Dmain=hm_unused_main"]
        flags += [f"-I{folder.resolve()}" for folder in unit.source.include_folders()]
        if unit.is_cuda:
            flags += [
                "-D__CUDACC__",
                "-D__NVCC__",
                "-D__CUDA_ARCH__=900",
                "-include",
                "cuda_runtime.h",
            ]
        flags += [*dialect[1:], *toolchain.macros(unit.options)]
        log = self._tools.preprocess(unit.name, flags, self._work, self._stand_in)
        for error in diagnostics.errors_of_failure(log):
            if "#error" in error.message:  # it may be about a macro that only nvcc defines
                raise self._errors.refusal("a source that stops with #error", error)
            raise self._errors.fail(error)
        return Preprocessed.read(self._work / "unit.ii", _own_folders(self._work))

    def _stand_in(self, header: str) -> str | None:
        if text := cpu_headers.of_torch(header):
            return text
        if not cpu_headers.is_of_a_library(header):
            return None
        self._errors.absent_headers.append(header)
        return "#include <cuda_runtime.h>\n#include <cuda_bf16.h>\n"  # as cuBLAS's and mma.h do

    def _attempt(self, standard: Sequence[str], code: Preprocessed) -> list[Diagnostic]:
        if self._unit.is_cuda:
            code = launch_syntax.rewrite(code)
            rewritten, errors = toolchain.translate(self._tools, code, standard, self._work)
            self.needs_lockstep = rewritten.needs_lockstep
            return errors
        marks = [token.start() for token in code.tokens if token[0] in ("threadIdx", "blockIdx")]
        if marks := marks + [launch.span[0] for launch in launch_syntax.launches(code.tokens)]:
            error = Diagnostic(*code.place(marks[0]), "this is CUDA, in a C++ file")
            raise self._errors.fail(
                error, "Kernels and their launches belong in cuda_sources, or a .cu file."
            )
        # An edit to a kernel leaves this file as it was.
        self._product = cache.directory("cpu") / f"{cache.key(self._tools, standard, code.text)}.o"
        if self._product.is_file():
            return []
        atomic.write(self._work / "unit.ii", code.text)
        command = ["-c", "-w", "-fPIE", "-fsigned-char", *standard, "unit.ii"]
        if not (log := self._tools.run(*command, folder=self._work)):
            (self._work / "unit.o").replace(self._product)
        return diagnostics.errors_of_failure(log)
