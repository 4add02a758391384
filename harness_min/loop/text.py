"""Keep what agents and candidates write as text, wherever it is shown."""

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from string import Template

from harness_min import tables

Say = Callable[[str], None]  # is given a line for the user

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def clean(text: str | bytes) -> str:
    """Valid UTF-8 that cannot act on a terminal."""
    content = text if isinstance(text, bytes) else text.encode(errors="replace")
    return tables.printable(
        _COLOUR_CODES.sub("", content.decode(errors="replace").replace("\r\n", "\n"))
    )


def line(text: str, limit: int = 600) -> str:
    joined = " ".join(clean(text).split())
    return joined if len(joined) <= limit else f"{joined[: limit - 3]}..."


def listed(names: Sequence[str], most: int = 6) -> str:
    more = f" and {len(names) - most} more" * (len(names) > most)
    return ", ".join(map(line, names[:most])) + more


def plain(text: str) -> str:
    """One line that Markdown shows as it is, in a table too."""
    return tables.plain(clean(text))


def fenced(text: str | bytes, language: str = "text") -> str:
    text = clean(text).rstrip()
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def diff(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> str:
    lines: list[str] = []
    for path in {**after, **before}:
        old, new = before.get(path, b""), after.get(path, b"")
        if b"\0" in old + new:
            lines += [f"Binary file {line(path)} differs"] * (old != new)
        else:
            names = f"before/{line(path)}", f"after/{line(path)}"
            texts = clean(old).splitlines(), clean(new).splitlines()
            lines += difflib.unified_diff(*texts, *names, lineterm="")
    return "".join(f"{line}\n" for line in lines)


def template(name: str, /, **values: object) -> str:
    file = Path(__file__).parent / "templates" / name
    return Template(file.read_text(encoding="utf-8")).safe_substitute(values)
