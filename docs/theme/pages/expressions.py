"""Evaluate `{{ EXPR }}` in prose. Each is a Jinja expression; code is left alone."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jinja2
from markupsafe import Markup

from docs.theme.pages.text import CODE
from harness_min.tables import plain

_NEXT = re.compile(CODE + r"|(?P<open>\{\{(?!\{))", re.MULTILINE)
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[{}]""")


class Block(Markup):
    """Markdown that needs a paragraph of its own."""


class _Missing(jinja2.ChainableUndefined, jinja2.StrictUndefined):
    """Fails on any use, except that `a.b.c | default(...)` works."""


class _Environment(jinja2.Environment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Prefer a dict's keys to its methods, or `a.copy` and `a.values` would be methods."""
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


def defined(value: Any) -> Any:
    """Return the value, after making sure that nothing in it is undefined."""
    if isinstance(value, jinja2.Undefined):
        value._fail_with_undefined_error()
    if isinstance(value, Mapping):
        defined(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            defined(item)
    return value


_JINJA = _Environment(undefined=_Missing)
_JINJA.filters["f"] = lambda value, spec: format(defined(value), spec)


def evaluate(expression: str, names: Mapping[str, Any]) -> str:
    """Return an expression's value as Markdown. Only Markup is not escaped."""
    value = defined(_JINJA.compile_expression(expression, undefined_to_none=False)(names))
    if value is None or callable(value):
        raise ValueError(f"its value is {value!r}, which is nothing to print")
    return value if isinstance(value, Markup) else plain(str(value))


def substitute(markdown: str, value_of: Callable[[str], str]) -> str:
    pieces, done = [], 0
    for start, end in _spans(markdown):
        value = value_of(markdown[start + 2 : end - 2].strip())
        if isinstance(value, Block):
            line = markdown[markdown.rfind("\n", 0, start) + 1 : start]
            indent = line[: len(line) - len(line.lstrip())]
            value = f"\n{value}\n".replace("\n", f"\n{indent}")
        pieces += [markdown[done:start], str(value)]
        done = end
    return "".join([*pieces, markdown[done:]])


def _spans(markdown: str) -> Iterator[tuple[int, int]]:
    position = 0
    while found := _NEXT.search(markdown, position):
        position = found.end()
        if found["open"] and (end := _closing(markdown, position)):
            yield found.start(), end
            position = end


def _closing(markdown: str, position: int) -> int | None:
    """Find the `}}` that ends an expression, which may itself hold braces and strings."""
    depth = 0
    for token in _TOKEN.finditer(markdown, position):
        if token[0] == "}" and depth == 0:
            return token.end() + 1 if markdown.startswith("}}", token.start()) else None
        depth += {"{": 1, "}": -1}.get(token[0], 0)
    return None
