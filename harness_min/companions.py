"""The files beside a script that it needs: modules that it imports, and files that it names.

This reads the script and runs nothing, so it also works for a kernel that this machine cannot run.
"""

import ast
import contextlib
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

_LONGEST = 2**20  # the judge refuses a longer script, and a longer file is data
_INCLUDE = re.compile(r'#\s*include\s*["<]([^">\n]+)[">]')
# A file's name, a pattern, a compiler's -I, or only the suffix of a source file.
_NAME = re.compile(r"(?:-I)?/?((?:\.\./)*[\w*][\w*./ +-]{0,200}|\.(?:cuh?|h|hpp|cpp|cc?|ptx))")


def find(script: Path) -> Iterator[Path]:
    """Yield those in the script's folder or below it, but no dot files, such as .env."""
    folder, seen, todo = script.parent, {script}, [script]
    while todo:
        for file in _used(todo.pop(), folder):
            parts = file.relative_to(folder).parts
            hidden = any(part.startswith(".") or part == "__pycache__" for part in parts)
            if file not in seen and not hidden and os.path.isfile(file):
                seen.add(file)
                todo.append(file)
                yield file


def _used(file: Path, folder: Path) -> Iterator[Path]:
    """Yield the places in `folder` that a file may mean. Not all of them exist."""
    content = b""
    with contextlib.suppress(OSError), file.open("rb") as stream:
        content = stream.read(_LONGEST)
    source = content.decode(errors="replace")
    nodes = _nodes(content) if file.suffix.lower() == ".py" else []
    modules = [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules += [f"{node.module}.{alias.name}" for alias in node.names]
    for top, *rest in (module.split(".") for module in modules):
        if top == "harness_min":
            continue
        if (folder / top / "__init__.py").is_file():  # a package comes whole
            yield from sorted((folder / top).rglob("*.py"))
        for depth in range(len(rest) + 1):
            yield folder.joinpath(top, *rest[:depth]).with_suffix(".py")

    strings = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    names = [_NAME.fullmatch(s.removeprefix("./")) for s in strings + _INCLUDE.findall(source)]
    for name in sorted({found[1] for found in names if found}):
        if name.startswith(".") and "/" not in name:  # with_suffix(".cu"), or f"{name}.cu"
            name = f"*{name}"
        if "**" in name or ("*" in name and "." not in name) or name.endswith("*.py"):
            continue
        for base in dict.fromkeys((file.parent, folder)):
            for match in sorted(base.glob(name)) if "*" in name else [base / name]:
                place = Path(os.path.normpath(match))
                if folder in place.parents:
                    yield place
                    # Only a script that knows where it is can mean a folder; "cuda" is a device.
                    # Nor does it mean the workspace that was made for it.
                    if "__file__" in source and os.path.isdir(place):
                        yield from [] if (place / ".harness").exists() else sorted(place.rglob("*"))


def _nodes(content: bytes) -> list[ast.AST]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(content)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # the judge will say so
