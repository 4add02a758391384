"""Finish the compiler's assembly, so that the runtime can name source lines without a debugger."""

import os
import re
import sys
from dataclasses import dataclass

from harness_min.backends import internals

_FILE = re.compile(r'\s*\.file\s+(\d+)\s+(?:"([^"]*)"\s+)?"([^"]*)"')
_LOCATION = re.compile(r"\s*\.loc\s+(\d+)\s+([1-9]\d*)")
_COPY = re.compile(r"^(\s*(?:callq?|bl)\s+_?)(?:__tsan_)?mem(cpy|move|set)\b")
# A GPU keeps a small local array in registers, so any cast of it is aligned enough.
_ALIGNED_MOVE = re.compile(r"^(\s*mov)(?:a(p[sd])|(dq)a)\b")
_IR_COPY = re.compile(
    r"@llvm\.memcpy[\w.]*\((ptr|i8\*) align (\d+) (.*), \1 align (\d+) (.*), i1 (?:true|false)\)"
)
_SIGNATURE = re.compile(r"_ZN2hm9signatureILi(\d+)E\w+")
_MACH_O = sys.platform == "darwin"


@dataclass(frozen=True)
class Annotated:
    text: str
    places: list[tuple[str, int]]  # the runtime reports positions in this list of (file, line)
    signatures: list[str]  # each entry's demangled type


def annotate(assembly: str, own_headers: str) -> Annotated:
    """Add the table `hm_lines`, from code address to place, and send struct copies to the hooks.

    Code from `own_headers` gets no entry, so it counts as the user's line that precedes it.
    """
    local, symbol = ("L", "_") if _MACH_O else (".L", "")
    files: dict[str, str] = {}
    places: dict[tuple[str, int], int] = {}
    lines: list[str] = []
    table: list[str] = []
    for line in assembly.split("\n"):
        if found := _FILE.match(line):
            files[found[1]] = os.path.join(_unescape(found[2] or ""), _unescape(found[3]))
        elif found := _LOCATION.match(line):
            if not (file := files[found[1]]).startswith(own_headers):
                place = places.setdefault((file, int(found[2])), len(places))
                lines.append(f"{local}hm_{len(table)}:")
                table.append(f".quad {local}hm_{len(table)}, {place}")
        elif "mem" in line:
            line = _COPY.sub(lambda m: f"{m[1]}__tsan_mem{'set' if m[2] == 'set' else 'cpy'}", line)
        elif "mov" in line:
            line = _ALIGNED_MOVE.sub(lambda m: m[1] + (f"u{m[2]}" if m[2] else "dqu"), line)
        lines.append(line)
    lines += [".data", ".p2align 3", f".globl {symbol}hm_line_count", f"{symbol}hm_line_count:"]
    lines += [f".quad {len(table)}", f".globl {symbol}hm_lines", f"{symbol}hm_lines:", *table, ""]
    mangled = {int(found[1]): found[0] for found in _SIGNATURE.finditer(assembly)}
    signatures = [internals.demangle(mangled[n]).removesuffix("()") for n in sorted(mangled)]
    return Annotated("\n".join(lines), list(places), signatures)


def align_copies(ir: str) -> str:
    """Tell the runtime how the structs that clang++ copies are aligned, which memcpy would not."""
    if not (found := _IR_COPY.search(ir)):
        return ir
    ir = _IR_COPY.sub(r"@hm_copy(\1 \3, \1 \5, i32 \2, i32 \4)", ir)
    return f"{ir}\ndeclare void @hm_copy({found[1]}, {found[1]}, i64, i32, i32)\n"


def _unescape(path: str) -> str:
    """Assembly spells each byte of a non-ASCII path in octal."""
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), path.encode()))
