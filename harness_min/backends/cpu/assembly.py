"""Finish the compiler's assembly, so that the runtime can name source lines without a debugger."""

import os
import re
import sys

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
_GROUPED = re.compile(r'^(\s*\.section\s+[^,]+,"\w*?)G(\w*)"(,[@%]\w+),[^,]+,comdat.*')
_LOCAL, _SYMBOL = ("L", "_") if sys.platform == "darwin" else (".L", "")


def annotate(
    assembly: str, own_folders: tuple[str, ...], places: dict[tuple[str, int], int], unit: int = 0
) -> str:
    """Add a table from code address to place, and send struct copies to the hooks.

    The runtime reports a place by its number in `places`, to which (file, line)s are added.
    Code from `own_folders` gets no entry, so it counts as the user's line that precedes it.
    """
    files: dict[str, str] = {}
    lines: list[str] = []
    table: list[str] = []
    for line in assembly.split("\n"):
        if found := _FILE.match(line):
            files[found[1]] = os.path.join(unescape(found[2] or ""), unescape(found[3]))
        elif found := _LOCATION.match(line):
            if not (file := files[found[1]]).startswith(own_folders):
                place = places.setdefault((file, int(found[2])), len(places))
                lines.append(f"{_LOCAL}hm_{len(table)}:")
                table.append(f".quad {_LOCAL}hm_{len(table)}, {place}")
        elif "comdat" in line:  # the linker must not discard code that the table points into
            line = _GROUPED.sub(r'\1\2"\3', line)
        elif "gnu_unique_object" in line:
            line = line.replace("gnu_unique_object", "object")
        elif "mem" in line:
            line = _COPY.sub(lambda m: f"{m[1]}__tsan_mem{'set' if m[2] == 'set' else 'cpy'}", line)
        elif "mov" in line:
            line = _ALIGNED_MOVE.sub(lambda m: m[1] + (f"u{m[2]}" if m[2] else "dqu"), line)
        lines.append(line)
    return "\n".join(lines) + _table(f"hm_lines_{unit}", [*table, ".quad 0, 0"])


def line_tables(units: int) -> str:
    """Give the runtime the list of the tables that `annotate` added, one for each unit."""
    rows = [f".quad {_SYMBOL}hm_lines_{unit}" for unit in range(units)]
    return _table("hm_lines", [*rows, ".quad 0"])


def _table(name: str, rows: list[str]) -> str:
    return "\n".join(
        ["", ".data", ".p2align 3", f".globl {_SYMBOL}{name}", f"{_SYMBOL}{name}:", *rows, ""]
    )


def signatures(assembly: str) -> list[str]:
    """List each entry's demangled type."""
    mangled = {int(found[1]): found[0] for found in _SIGNATURE.finditer(assembly)}
    return [internals.demangle(mangled[n]).removesuffix("()") for n in sorted(mangled)]


def align_copies(ir: str) -> str:
    """Tell the runtime how the structs that clang++ copies are aligned, which memcpy would not."""
    if not (found := _IR_COPY.search(ir)):
        return ir
    ir = _IR_COPY.sub(r"@hm_copy(\1 \3, \1 \5, i32 \2, i32 \4)", ir)
    return f"{ir}\ndeclare void @hm_copy({found[1]}, {found[1]}, i64, i32, i32)\n"


def unescape(path: str) -> str:
    """Assembly spells each byte of a non-ASCII path in octal."""
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), path.encode()))
