"""Find the host's C++ compiler, and run its steps."""

import functools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness_min import atomic
from harness_min.backends import cache
from harness_min.backends.cpu import rejections
from harness_min.backends.cpu.assembly import align_copies
from harness_min.backends.errors import SetupError, Unsupported

ABSENT = "absent"  # the folder, in a build's own, of stand-ins for headers
_INSTALL = (
    "Install g++ 11 or clang++ 14, or newer: `sudo apt install g++` on Debian, Ubuntu and WSL, "
    "`xcode-select --install` on macOS. CXX chooses among several."
)
_TOO_OLD = re.compile(r"unrecognized command|invalid .?--param|[Uu]nknown (command line )?arg")
# Unoptimised, so that each access in the source is one call of a hook, whatever the compiler.
_KERNEL_FLAGS = (
    "-O0 -g1 -w -fPIE -fsanitize=thread,alignment -fno-builtin -fwrapv "
    "-fsigned-char -fno-strict-aliasing -ffp-contract=off -fno-threadsafe-statics "
    "-fno-stack-protector -fsanitize=shift-exponent,float-cast-overflow,integer-divide-by-zero"
)
_GCC_FLAGS = (
    "--param=tsan-distinguish-volatile=1 -fsanitize-coverage=trace-pc -Wno-narrowing "
    "-gstatement-frontiers -fmax-errors=200 -fno-diagnostics-show-caret"
)
_CLANG_FLAGS = (
    "-mllvm -tsan-distinguish-volatile -mllvm -tsan-instrument-read-before-write "
    "-fsanitize-coverage=bb,no-prune,trace-pc -Wno-c++11-narrowing -ferror-limit=200 "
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

    def preprocess(
        self, file: str, flags: Sequence[str], work: Path, stand_in: Callable[[str], str | None]
    ) -> str | None:
        """Write unit.ii. For a header that is not found, `stand_in` gives a text, or else None."""
        tried: set[str] = set()
        command = ["-E", "-w", "-x", "c++", *flags, "-idirafter", ABSENT, file, "-o", "unit.ii"]
        while log := self.run(*command, folder=work):
            name = rejections.missing_header(log)
            if not name or name in tried or ".." in name or os.path.isabs(name):
                break
            if (text := stand_in(name)) is None:
                break
            tried.add(name)
            atomic.write(work / ABSENT / name, text)
        return log

    def instrument(self, text: str, flags: Sequence[str], work: Path) -> str | None:
        """Compile preprocessed text to unit.s, with a call of a hook before each access."""
        (work / "unit.ii").write_text(text, encoding="utf-8")
        flags = ["-S", *flags, *_KERNEL_FLAGS.split()]
        if "clang" not in self.version:
            log = self.run(*flags, *_GCC_FLAGS.split(), "unit.ii", folder=work)
        else:
            flags += _CLANG_FLAGS.split()
            front_end = ["-emit-llvm", "-Xclang", "-disable-llvm-passes"]
            if not (log := self.run(*flags, *front_end, "unit.ii", folder=work)):
                (work / "unit.ll").write_text(align_copies((work / "unit.ll").read_text()))
                log = self.run(*flags, "unit.ll", folder=work)
        if log and _TOO_OLD.search(log):
            raise Unsupported(f"{self.version} is too old for the CPU runner. {_INSTALL}")
        return log

    def library(self, file: Path, flags: Sequence[str], version: str) -> Path:
        """Compile a part of the runner itself, once for each compiler and `version` of its text."""
        folder = cache.directory("cpu")
        built = folder / f"{file.stem}-{cache.key(self, version)}.o"
        if not built.is_file():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                command = ["-std=c++17", "-w", "-fPIE", *flags, "-c", str(file), "-o", "library.o"]
                if log := self.run(*command, folder=Path(scratch)):
                    raise SetupError(
                        f"{self.version} cannot build the CPU runner. {_INSTALL}\n{log}"
                    )
                os.replace(Path(scratch, "library.o"), built)
        return built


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
