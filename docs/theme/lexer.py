"""Highlight the CUDA C++ that Python code holds in triple-quoted strings."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pygments.lexers._mapping import LEXERS
from pygments.lexers.c_like import CudaLexer
from pygments.lexers.python import PythonLexer
from pygments.token import Error, Operator, String

__all__ = ["PythonWithCuda"]  # Pygments loads a lexer's module by this list

_STRING = re.compile(r'"""(.*?)"""', re.DOTALL)
_KERNEL = re.compile(r"__(?:global|device)__ [^\n]*\(")


class PythonWithCuda(PythonLexer):
    name = "Python with CUDA"
    aliases = ["python-with-cuda"]  # noqa: RUF012 (as Pygments declares it)

    def get_tokens_unprocessed(
        self, text: str, stack: Iterable[str] = ("root",)
    ) -> Iterator[tuple[int, Any, str]]:
        python = list(super().get_tokens_unprocessed(text, stack))
        done = 0
        for string in _STRING.finditer(text):
            if _KERNEL.search(string[1]):
                start, end = string.span(1)
                yield from _between(python, done, start)
                for index, kind, value in CudaLexer().get_tokens_unprocessed(string[1]):
                    yield start + index, Operator if kind is Error else kind, value
                yield end, String, '"""'
                done = string.end()
        yield from _between(python, done, len(text))


def _between(
    tokens: list[tuple[int, Any, str]], start: int, end: int
) -> Iterator[tuple[int, Any, str]]:
    for index, kind, value in tokens:
        if part := value[max(start - index, 0) : max(end - index, 0)]:
            yield max(index, start), kind, part


def register() -> None:
    """Pygments otherwise finds lexers by entry point, and the site is not an installed package."""
    entry = (__name__, PythonWithCuda.name, tuple(PythonWithCuda.aliases), (), ())
    LEXERS[PythonWithCuda.__name__] = entry
