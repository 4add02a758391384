"""Rewrite the site's Markdown dialect as what Jupyter understands."""

import posixpath
import re
import textwrap
from html import escape

from docs.theme.pages.text import outside_code

_BOX = re.compile(r'(?P<mark>!!!|\?\?\?\+?|===) *(?P<kind>[\w -]*?) *(?:"(?P<title>.*)")?\s*')
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_NOTE = re.compile(r"^\[\^([^\]]+)\]: *", re.MULTILINE)
_MARK = re.compile(r"\[\^([^\]]+)\]")
_LINK = re.compile(r"\]\((?![a-z]+:|#)([^)#\s]+)\.md(#[^)\s]*)?\)")
_ATTRIBUTES = re.compile(r"\{:? *[.#][A-Za-z][^{}\n]*\}(?=\s|$)")


class Portable:
    """Converts one notebook's cells, in order, so that its footnotes are numbered throughout."""

    def __init__(self, site: str, folder: str) -> None:
        self._site, self._folder = site, folder
        self._notes: dict[str, int] = {}

    def __call__(self, markdown: str) -> str:
        return "\n".join(_unbox(outside_code(markdown, self._inline).split("\n")))

    def _inline(self, markdown: str) -> str:
        markdown = _NOTE.sub(lambda found: f"\n{self._number(found)} ", markdown)
        markdown = _MARK.sub(self._number, markdown)
        return _LINK.sub(self._link, _ATTRIBUTES.sub("", markdown))

    def _number(self, found: re.Match[str]) -> str:
        return f"<sup>{self._notes.setdefault(found[1], len(self._notes) + 1)}</sup>"

    def _link(self, found: re.Match[str]) -> str:
        page = posixpath.normpath(posixpath.join(self._folder, found[1]))
        return f"]({self._site}{f'{page}/'.removesuffix('index/')}{found[2] or ''})"


def _unbox(lines: list[str]) -> list[str]:
    """Turn admonitions and tabs into quotes, and folded ones into <details>."""
    done: list[str] = []
    position, fence = 0, ""
    while position < len(lines):
        line = lines[position]
        position += 1
        if opened := _FENCE.match(line):
            fence = "" if fence and opened[1].startswith(fence) else fence or opened[1]
        if fence or not (box := _BOX.fullmatch(line)):
            done.append(line)
            continue
        start = position
        while position < len(lines) and not lines[position][:4].strip():
            position += 1
        body = _unbox(textwrap.dedent("\n".join(lines[start:position])).strip("\n").split("\n"))
        title = box["kind"].capitalize() if box["title"] is None else box["title"]
        if box["mark"].startswith("?"):
            done += ["<details>", f"<summary>{_summary(title)}</summary>", ""]
            done += [*body, "", "</details>", ""]
        else:
            heading = [f"**{title}**", ""] if title else []
            done += [*(f"> {line}".rstrip() for line in heading + body), ""]
    return done


def _summary(title: str) -> str:
    """Jupyter reads no Markdown inside <summary>."""
    return re.sub(r"`([^`]+)`", lambda found: f"<code>{escape(found[1])}</code>", title)
