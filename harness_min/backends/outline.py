"""Split C++ text into its declarations, without understanding them.

This is enough to tell kernels from host code. It works before preprocessing as well as after, so
it needs none of the headers that the text includes.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

Token = re.Match[str]

_TOKEN = re.compile(
    r"""^[ \t]*\#(?:\\\r?\n|//[^\n]*|"[^"\n]*"|/\*.*?\*/|[^\n])*    # a directive
    | //(?:\\\r?\n|[^\n])* | /\*.*?\*/
    | R"([^(\s]*)\(.*?\)\1" | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | \d[\w.']* | \w+ | :: | \S""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
CLOSERS = {"(": ")", "[": "]", "{": "}"}
# Words that a parenthesis follows without making a declaration a function's.
ATTRIBUTES = {"__attribute__", "__declspec", "alignas", "__align__", "decltype", "noexcept"}
ATTRIBUTES |= {"__launch_bounds__", "__cluster_dims__", "__maxnreg__"}
_TYPE_WORDS = {"struct", "class", "union", "enum"}
_BEFORE_A_BODY = {")", "}", "const", "noexcept", "override"}


def tokenize(text: str, start: int = 0, end: int | None = None) -> list[Token]:
    """List the tokens, without comments. A whole directive is one token."""
    found = _TOKEN.finditer(text, start, len(text) if end is None else end)
    return [token for token in found if not token[0].startswith(("//", "/*"))]


def directive(token: Token) -> str | None:
    """Name the directive, such as "include", if this token is one."""
    found = re.match(r"\s*#\s*(\w*)", token[0])
    return found[1] if found else None


def blank(text: str) -> str:
    """Erase the code in a text, and keep its lines and its directives where they are."""
    return _TOKEN.sub(
        lambda token: (
            "\n" * token[0].count("\n") if directive(token) in (None, "pragma") else token[0]
        ),
        text,
    )


def edited(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Replace each span (start, end) with its text. One inside an earlier span is skipped."""
    pieces, position = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
        if start >= position:
            pieces += [text[position:start], replacement]
            position = end
    return "".join([*pieces, text[position:]])


@dataclass(eq=False)
class Declaration:
    """One declaration of a namespace or a class. Positions are offsets into the text."""

    kind: Literal["function", "type", "macro", "other"]  # a macro is one that is being invoked
    start: int
    end: int
    words: list[str]
    head: list[str]  # the words before its body or its initializer
    names: set[str]  # what it may declare
    body: int | None = None  # where the brace of a function's body stands
    members: list["Declaration"] = field(default_factory=list)

    def walk(self) -> Iterator["Declaration"]:
        yield self
        for member in self.members:
            yield from member.walk()


def outline(tokens: Sequence[Token]) -> list[Declaration]:
    """List the declarations, looking into namespaces and `extern "C"` blocks."""
    code = _one_reading(tokens)
    return _Reader(code).declarations(0, len(code))


def _one_reading(tokens: Sequence[Token]) -> list[Token]:
    """Drop the directives. Where an `#if` leaves a bracket open, drop its `#else` part too, which
    would open the same one again."""
    code: list[Token] = []
    depth, conditions = 0, list[int]()
    skipping: int | None = None  # how many conditions were open when the skipping began
    for token in tokens:
        name = directive(token)
        if name is None and skipping is None:
            code.append(token)
            depth += (token[0] in CLOSERS) - (token[0] in CLOSERS.values())
        elif name in ("if", "ifdef", "ifndef"):
            conditions.append(depth)
        elif name in ("else", "elif") and conditions and skipping is None:
            skipping = len(conditions) if depth != conditions[-1] else None
        elif name == "endif" and conditions:
            skipping = None if skipping == len(conditions) else skipping
            conditions.pop()
    return code


class _Reader:
    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = tokens
        self._words = [token[0] for token in tokens]
        self._closers: dict[int, int] = {}
        opened = []
        for i, word in enumerate(self._words):
            if word in CLOSERS:
                opened.append(i)
            elif word in CLOSERS.values() and opened:
                self._closers[opened.pop()] = i
        self._closers |= dict.fromkeys(opened, len(tokens) - 1)

    def declarations(self, i: int, end: int) -> list[Declaration]:
        found = []
        while i < end:
            ahead = " ".join(self._words[i : i + 12])
            opening = r'((inline )?namespace [\w: ]*|extern "C(\+\+)?" ){|[;}]'
            if skipped := re.match(rf"{opening}|(public|private|protected) :(?!:)", ahead):
                i += len(skipped[0].split())
            else:
                declaration, i = self._declaration(i, end)
                found.append(declaration)
        return found

    def _at(self, i: int) -> str:
        return self._words[i] if 0 <= i < len(self._words) else ""

    def _outer(self, i: int, end: int) -> Iterator[int]:
        """Walk the tokens that stand outside brackets and template arguments."""
        angles, initializer = 0, False
        while i < end:
            word = self._words[i]
            if word == "operator":  # its symbols mean nothing here
                yield i
                i += 2
                while i < end - 1 and self._words[i] != "(":
                    i += 1
                continue
            if word == "<" and not initializer:
                angles += 1
            elif word == ">" and angles:
                angles -= 1
            elif not angles or word == ";":
                initializer |= word == "="
                yield i
            i = self._closers.get(i, i) + 1

    def _declaration(self, first: int, end: int) -> tuple[Declaration, int]:
        outer: list[int] = []
        words: list[str] = []
        last, body = end - 1, None
        for i in self._outer(first, end):
            word = self._words[i]
            if word == ";" or (i == first + 1 and self._is_lone_macro(first)):
                last = self._closers.get(i, i)
                outer, words = [*outer, i], [*words, word]
                break
            if word == "{" and self._opens_function(outer, words, i):
                last, body = self._closers[i], i
                break
            outer, words = [*outer, i], [*words, word]
        cut = next((i for i in outer if self._words[i] in ("=", "{")), body or last + 1)
        head = [i for i in outer if i < cut]
        declaration = Declaration(
            "other",
            self._tokens[first].start(),
            self._tokens[last].end(),
            self._words[first : last + 1],
            self._words[first:cut],
            set(),
            self._tokens[body].start() if body else None,
        )
        name = self._function_name(head)
        if self._at(first + 1) == "(" and _is_macro(self._words[first]) and len(head) <= 3:
            declaration.kind = "macro"
        elif not body and _TYPE_WORDS & set(words) and self._at(cut) == "{":
            declaration.kind, declaration.names = "type", self._declared(outer)
            if "enum" in words:
                declaration.names |= self._declared(range(cut, self._closers[cut]), in_list=True)
            else:
                declaration.members = self.declarations(cut + 1, self._closers[cut])
        elif name and "typedef" not in words:
            declaration.kind, declaration.names = "function", {name}
        else:
            declaration.names = self._declared(outer)
        return declaration, last + 1

    def _is_lone_macro(self, i: int) -> bool:
        """Is this `MACRO(...)` on lines of its own, with neither a body nor a semicolon?"""
        if self._at(i + 1) != "(" or not _is_macro(self._words[i]):
            return False
        after = self._closers[i + 1] + 1
        if self._at(after) in ("{", ";", ":", ""):
            return False
        closer, following = self._tokens[after - 1], self._tokens[after]
        return "\n" in closer.string[closer.end() : following.start()]

    def _opens_function(self, outer: list[int], words: list[str], brace: int) -> bool:
        if "=" in words or not self._function_name(outer):
            return False
        ends_as_one = self._at(brace - 1) in _BEFORE_A_BODY
        return ends_as_one or not (":" in words or _TYPE_WORDS & set(words))

    def _function_name(self, outer: list[int]) -> str | None:
        called: list[str] = []
        for before, i in itertools.pairwise(outer):
            if self._words[i] == ":" and called:  # a constructor's initializers follow
                break
            if self._words[i] == "(" and self._at(i + 1) != "*":
                if self._words[before].isidentifier() and self._words[before] not in ATTRIBUTES:
                    called.append(self._words[before])
        return next(
            (name for name in called if not _is_macro(name)), called[-1] if called else None
        )

    def _declared(self, outer: Iterable[int], in_list: bool = False) -> set[str]:
        names, initializer = set(), False
        for i in outer:
            word = self._words[i]
            initializer = word == "=" or (initializer and word != ",")
            if word == "(" and self._at(i + 1) in ("*", "&") and not initializer:
                names.add(self._at(i + 2))
            elif word.isidentifier() and not initializer and word != "template":
                follows_type = self._at(i - 1) in _TYPE_WORDS
                if in_list or follows_type or self._at(i + 1) in (";", ",", "=", "[", "{", ":"):
                    names.add(word)
        return names


def _is_macro(word: str) -> bool:
    """Macros are written in capitals. One or two are more likely a class or a function."""
    return len(word) > 2 and word.isupper()
