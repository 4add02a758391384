"""Keep what agents and candidates write as text, wherever it is shown."""

import difflib
import re
from pathlib import Path
from string import Template

from harness_min import tables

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


def plain(text: str) -> str:
    """One line that Markdown shows as it is, in a table too."""
    return tables.plain(clean(text))


def fenced(text: str | bytes, language: str = "text") -> str:
    text = clean(text).rstrip()
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def diff(before: bytes, after: bytes) -> str:
    old, new = (clean(content).splitlines() for content in (before, after))
    lines = difflib.unified_diff(old, new, "best so far", "candidate", lineterm="")
    return "".join(f"{line}\n" for line in lines)


def template(name: str, /, **values: object) -> str:
    file = Path(__file__).parent / "templates" / name
    return Template(file.read_text(encoding="utf-8")).safe_substitute(values)
