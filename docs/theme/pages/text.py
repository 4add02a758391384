"""Small helpers for writing Markdown."""

import posixpath
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence

from pymdownx.slugs import slugify

from harness_min import tables
from harness_min.tables import plain

# What `raw` wrote, a fenced block, or a span between equal runs of backticks.
CODE = (
    r"^[ \t]*/// html \|.*\n[ \t]*markdown: html\n.*\n[ \t]*///$"
    r"|^[ \t>]*(?P<fence>`{3,}(?=[^`\n]*$)|~{3,})(?s:.*?)^[ \t>]*(?P=fence)[ \t]*$"
    r"|(?<![`\\])(?P<ticks>`+)(?!`)(?:[^\n]|\n(?!\s*\n))+?(?<!`)(?P=ticks)(?!`)"
)
LINK = r"!?\[(?:[^\[\]\n]|\[[^\[\]\n]*\])*\]\([^)\n]*\)"
_TAG_OR_TEXT = re.compile(r"(<(style|script)\b.*?</\2>|<[^>]*>)|[^<]+", re.DOTALL)
_TITLE = re.compile(r"^# +(.+?)[ \t]*$", re.MULTILINE)


def grid(head: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[bool] = ()) -> str:
    """A table from cells that are Markdown already."""
    columns = [column for column, flag in enumerate(right) if flag]
    return tables.markdown([head, *rows], right=columns, markup=True)


def fenced(code: str, language: str, title: str = "", kind: str = "") -> str:
    """`kind` is a class for the style sheets."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    options = [f".{language}", kind and f".{kind}", title and f'title="{title}"']
    return f"{fence}{{ {' '.join(filter(None, options))} }}\n{code.rstrip()}\n{fence}"


def raw(selector: str, html: str) -> str:
    """An element, such as `div.output`, around HTML that Markdown leaves as it is at any depth.

    The HTML goes on one line, so that nothing in it can be taken for a fence or a paragraph. The
    line begins with an encoded space, or Markdown would parse it as a block of HTML first.
    """

    def flatten(found: re.Match[str]) -> str:
        return re.sub(r"[\t\n\r]", lambda c: " " if found[1] else f"&#{ord(c[0])};", found[0])

    line = _TAG_OR_TEXT.sub(flatten, html)
    return f"/// html | {selector}\n    markdown: html\n&#32;{line}\n///"


def element(selector: str, markdown: str) -> str:
    """An element, such as `figure.drawing`, around Markdown."""
    return _block(f"html | {selector}", markdown)


def folded(kind: str, title: str, markdown: str, searched: bool = True) -> str:
    if searched:
        return f'??? {kind} "{title}"\n\n{textwrap.indent(markdown.strip(), "    ")}'
    options = f"\n    type: {kind}\n    attrs: {{data-search-exclude: 'true'}}"
    return _block(f"details | {title}{options}", markdown)


def _block(head: str, markdown: str) -> str:
    inner = re.findall(r"^[ \t]*(/{3,})", markdown, re.MULTILINE)
    fence = "/" * max([3, *(len(run) + 1 for run in inner)])
    return f"{fence} {head}\n\n{markdown.strip()}\n\n{fence}"


def link(text: str, target: str, page: str) -> str:
    """A link from one page to another. Both are paths from the top of the site."""
    return f"[{text}]({posixpath.relpath(target, posixpath.dirname(page) or '.')})"


def sentence(text: str) -> str:
    """Text from a docstring, on one line. Only its backticks count as Markdown."""
    return outside_code(" ".join(text.split()), plain)


def outside_code(markdown: str, change: Callable[[str], str]) -> str:
    """Apply `change` to the text while its code is hidden behind markers."""
    hidden: list[str] = []

    def hide(found: re.Match[str]) -> str:
        hidden.append(found[0])
        return f"\ue000{len(hidden) - 1}\ue001"  # from the private use area, so in no text

    changed = change(re.sub(CODE, hide, markdown, flags=re.MULTILINE))
    return re.sub(r"\ue000(\d+)\ue001", lambda found: hidden[int(found[1])], changed)


def title_of(markdown: str) -> str | None:
    found = _TITLE.search(markdown)
    return found[1].replace("`", "") if found else None


def below_title(markdown: str, block: str, attributes: str = "") -> str:
    return _TITLE.sub(lambda title: f"{title[0]}{attributes}\n\n{block}\n", markdown, count=1)


def anchors(markdown: str) -> list[str]:
    """The id of each heading, in order, as mkdocs.yml has the `toc` extension make them."""
    prose = re.sub(CODE, lambda c: c[0] if c["ticks"] else "", markdown, flags=re.MULTILINE)
    found: list[str] = []
    for heading in re.findall(r"^#+ +(.+?)[ \t]*$", prose, re.MULTILINE):
        slug = slugify(case="lower")(heading, "-")
        options = (slug, *(f"{slug}_{n}" for n in range(1, len(found) + 1)))
        found.append(next(option for option in options if option not in found))
    return found
