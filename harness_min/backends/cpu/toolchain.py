"""Build a source into a program with the host's C++ compiler."""

import functools
import json
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from harness_min import atomic
from harness_min.backends import cache, diagnostics, nvrtc
from harness_min.backends.cpu import assembly, omissions, rejections
from harness_min.backends.cpu.compilers import Compiler, compiler
from harness_min.backends.cpu.preprocessed import Preprocessed
from harness_min.backends.cpu.rewrite import Rewritten, rewrite
from harness_min.backends.device_code import EMPTY_HEADERS, device_code
from harness_min.backends.diagnostics import Diagnostic
from harness_min.backends.source import Source

__all__ = ["Compiler", "Executable", "build", "compiler"]

FOLDER = Path(__file__).resolve().parent
INCLUDE = FOLDER / "include"


@dataclass(frozen=True)
class Executable:
    """A program that can launch each kernel of `signatures`, numbered in that order."""

    program: str
    signatures: dict[str, str]
    places: list[tuple[str, int]]
    needs_lockstep: bool
    left_out: dict[str, str]  # a name -> what in its declaration the runner cannot run


def build(source: Source, instance: str | None = None) -> Executable:
    """Build the plain kernels, or one template `instance` such as "scale<float>"."""
    tools = compiler()
    text = device_code(source, [instance] if instance else []).text
    key = (source.identity(), text, instance, tools, own_version(), nvrtc.version())
    return cached(key, lambda work: _build(tools, source, text, instance, work))


def cached(key: object, make: Callable[[Path], Executable]) -> Executable:
    """Find a program in the cache, or have `make` link it in the folder that it is given."""
    folder = cache.directory("cpu")
    program = folder / cache.key(key)
    entry, moved = program.with_suffix(".json"), {"program": str(program)}
    try:
        stored = Executable(**json.loads(entry.read_bytes()) | moved)
        if program.is_file():
            return stored
    except (OSError, ValueError, TypeError):
        pass  # not built yet, or damaged
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        built = make(Path(scratch))
        os.replace(built.program, program)
    atomic.write(entry, json.dumps(asdict(built)))
    return replace(built, program=str(program))


@functools.cache
def own_version() -> str:
    files = [*FOLDER.glob("*/**/*.h"), *FOLDER.glob("*/*.cpp"), *FOLDER.glob("*.py")]
    files += [FOLDER.parent / "include/prelude.h", FOLDER.parent / "outline.py"]
    return cache.key([path.read_bytes() for path in sorted(files)])


def runtime(tools: Compiler) -> Path:
    files = [*FOLDER.glob("runtime/*"), INCLUDE / "abi.h"]
    version = cache.key([path.read_bytes() for path in sorted(files)])
    return tools.library(FOLDER / "runtime" / "main.cpp", ["-O1", "-fno-exceptions"], version)


def translate(
    tools: Compiler,
    code: Preprocessed,
    flags: Sequence[str],
    work: Path,
    ending: Callable[[Rewritten], str] = lambda rewritten: "",
) -> tuple[Rewritten, list[Diagnostic]]:
    """Rewrite CUDA C++ as C++ and compile it to unit.s. The list is empty if that succeeds."""
    for inline in (True, False):  # g++ refuses to inline a recursive function
        rewritten = rewrite(code, inline)
        log = tools.instrument(rewritten.text + ending(rewritten), flags, work)
        if not log or "always_inline" not in log:
            break
    return rewritten, diagnostics.errors_of_failure(log)


def macros(options: Sequence[str]) -> list[str]:
    """Pick the -D and -U options, however NVRTC or nvcc lets them be spelt."""
    spelt = (
        re.sub(r"^--(?:(d)efine|(u)ndefine)-macro=", lambda m: "-D" if m[1] else "-U", option)
        for option in options
    )
    return [option[:2] + option[2:].strip() for option in spelt if re.match(r"-[DU].", option)]


def _build(
    tools: Compiler, source: Source, text: str, instance: str | None, work: Path
) -> Executable:
    absent: list[str] = []
    construct = functools.partial(rejections.construct_in, source, instance, absent)
    refusal = functools.partial(rejections.refusal_at, source)
    is_recent = re.search(r"-std[= ]c\+\+2", " ".join(source.options))
    flags = ["-std=c++20" if is_recent else "-std=c++17", "-fno-exceptions", "-fno-rtti"]
    rewritten = Rewritten()

    def stand_in(header: str) -> str | None:
        if not (nvrtc.version() or rejections.is_cuda_header(header)):
            return None
        if nvrtc.version():
            nvrtc.build(source, nvrtc.DEFAULT_ARCH)  # which fails if the header does not exist
        absent.append(header)
        return ""

    def launchable(found: Rewritten) -> list[str]:
        return [name for name in found.kernels if found.kernels.count(name) == 1]

    def entries(found: Rewritten) -> str:
        return _entries(["hm_instance"] if instance else [f"&{n}" for n in launchable(found)])

    def attempt(code: Preprocessed) -> list[Diagnostic]:
        nonlocal rewritten
        rewritten, errors = translate(tools, code, flags, work, entries)
        return errors

    def require(log: str | None) -> None:
        for error in diagnostics.errors_of_failure(log):
            raise refusal(construct(error), error)

    with ThreadPoolExecutor(1) as beside:
        library = beside.submit(runtime, tools)
        _write(text, instance, work)
        folders = [INCLUDE, "empty", *(folder.resolve() for folder in source.include_folders())]
        options = [*flags, "-nostdinc", *(f"-I{f}" for f in folders), *macros(source.options)]
        options += ["-include", str(INCLUDE / "device.h")]
        require(tools.preprocess(Source.NAME, options, work, stand_in))
        code = Preprocessed.read(work / "unit.ii", (str(FOLDER), str(FOLDER.parent / "include")))
        left_out = omissions.compile_the_rest(code, attempt, construct, refusal)
        places: dict[tuple[str, int], int] = {}
        compiled = (work / "unit.s").read_text(errors="replace")
        annotated = assembly.annotate(compiled, code.own_folders, places)
        (work / "unit.s").write_text(annotated + assembly.line_tables(1))
        require(tools.run("unit.s", library.result(), "-o", "kernel", "-lm", folder=work))
    names = [instance] if instance else launchable(rewritten)
    signatures = dict(zip(names, assembly.signatures(compiled), strict=True))
    return Executable(
        str(work / "kernel"), signatures, list(places), rewritten.needs_lockstep, left_out
    )


def _write(text: str, instance: str | None, work: Path) -> None:
    (work / "empty").mkdir()
    for name in EMPTY_HEADERS:
        (work / "empty" / name).touch()
    # The instance is preprocessed too, since its arguments may be macros.
    ending = f'\n#line 1 "<launch>"\nconstexpr auto hm_instance = &{instance};' if instance else ""
    (work / Source.NAME).write_text(f"{text}\n{ending}\n", encoding="utf-8")


def _entries(kernels: list[str]) -> str:
    launchers = [f"hm::Launcher<{number}, {kernel}>" for number, kernel in enumerate(kernels)]
    rows = "".join(f"{{{launcher}::call, {launcher}::sizes}}, " for launcher in launchers)
    return f'\n# 1 "{INCLUDE}/entries"\nconst hm::Entry hm_entries[] = {{{rows}{{}}}};\n'
