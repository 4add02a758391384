"""Turn preprocessed CUDA C++ into C++. Macros do the rest; this is what they cannot do.

Every line stays where it is, so the compiler's line numbers are the user's.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness_min.backends.cpu.preprocessed import Preprocessed
from harness_min.backends.outline import CLOSERS

_ATTRIBUTES = {"__attribute__", "alignas", "__launch_bounds__", "__cluster_dims__"}
_SPACES = {"__shared__", "__constant__", "__device__", "__managed__"}
_ASM = {"asm", "__asm", "__asm__"}


@dataclass
class Rewritten:
    text: str = ""
    kernels: list[str] = field(default_factory=list)  # those that are not templates
    # Whether the result depends on which lanes of a warp run together.
    needs_lockstep: bool = False


def rewrite(code: Preprocessed, inline: bool = True) -> Rewritten:
    """Rewrite the user's own files. `inline` inlines device functions."""
    return _Rewriter(code, inline).run()


class _Rewriter:
    def __init__(self, code: Preprocessed, inline: bool) -> None:
        self._text, self._matches = code.text, code.tokens
        self._tokens = [match[0] for match in self._matches]
        self._edits: dict[int, str] = {}
        self._inline = inline
        self._result = Rewritten()

    def run(self) -> Rewritten:
        scopes: list[str] = []
        for i, token in enumerate(self._tokens):
            if token == "{":
                head = self._tokens[self._statement_start(i) : i]
                named = "namespace" in head
                scopes.append("".join(head[head.index("namespace") + 1 :]) if named else "")
            elif token == "}":
                del scopes[-1:]
            elif i in self._edits:
                continue
            elif token == "__global__":
                self._kernel(i, scopes)
            elif token in _SPACES:
                self._declaration(i)
            elif token in _ASM:
                self._assembly(i)
            elif token == "__launch_bounds__":
                self._launch_bounds(i)
            elif token == "return" and self._at(i + 1) == ";":
                self._edits[i] = "do { hm_returning(); return; } while (0)"
        sensitive = {"volatile", "__activemask", "coalesced_threads"}
        self._result.needs_lockstep = not sensitive.isdisjoint(self._tokens)
        pieces, position = [], 0
        for i, replacement in sorted(self._edits.items()):
            pieces += [self._text[position : self._matches[i].start()], replacement]
            position = self._matches[i].end()
        self._result.text = "".join([*pieces, self._text[position:]])
        return self._result

    def _at(self, i: int) -> str:
        return self._tokens[i] if 0 <= i < len(self._tokens) else ""

    def _closer(self, i: int) -> int:
        """Return the position of the bracket that closes the one at `i`."""
        depth = 0
        for j in range(i, len(self._tokens)):
            depth += (self._tokens[j] in CLOSERS) - (self._tokens[j] in CLOSERS.values())
            if depth <= 0:
                return j
        return len(self._tokens) - 1

    def _statement_start(self, i: int) -> int:
        while i and self._tokens[i - 1] not in (";", "{", "}", ":"):
            i -= 1
        return i

    def _outline(self, i: int) -> Iterator[int]:
        """Walk a declaration up to its `;`, outside brackets, attributes and template arguments."""
        angles, initializer = 0, False
        while token := self._at(i):
            if token in _ATTRIBUTES:
                i = self._closer(i + 1)
            elif token == "<" and not initializer:
                angles += 1
            elif token == ">" and angles:
                angles -= 1
            elif not angles or token == ";":
                yield i
                if token == ";":
                    return
                initializer = token == "=" or (initializer and token != ",")
            i = (self._closer(i) if token in CLOSERS else i) + 1

    def _first(self, i: int, *wanted: str) -> int:
        return next((j for j in self._outline(i) if self._tokens[j] in wanted), len(self._tokens))

    def _erase(self, first: int, last: int) -> None:
        self._edits |= dict.fromkeys(range(first, last + 1), "")

    def _kernel(self, i: int, scopes: list[str]) -> None:
        self._edits[i] = ""
        name = "::".join([*filter(None, scopes), self._at(self._first(i, "(") - 1)])
        is_template = "template" in self._tokens[self._statement_start(i) : i]
        is_defined = self._at(self._first(i, "{", ";")) == "{"
        if is_defined and not is_template and re.fullmatch(r"[\w:]+", name):
            self._result.kernels.append(name)

    def _launch_bounds(self, i: int) -> None:
        end = self._closer(i + 1)
        self._erase(i, end)
        body = self._first(i, "{", ";")
        if self._at(body) == "{":
            self._edits[body] = f"{{ hm_launch_bounds{' '.join(self._tokens[i + 1 : end + 1])};"
            self._edits[body] = re.sub(r"([<>=&|!]) (?=[<>=&|])", r"\1", self._edits[body])

    def _assembly(self, i: int) -> None:
        opener = self._first(i, "(")
        end = self._closer(opener)
        self._erase(i, end)
        code = " ".join(re.findall(r"[a-z][\w.:]+", self._at(opener + 1).replace("\\", " "))[:1])
        if self._at(opener + 1) != '""':
            self._edits[i] = f'hm_stop("ptx", "{code}")'

    def _declaration(self, i: int) -> None:
        start = self._statement_start(i)
        head = self._tokens[start : self._first(i, "(", "=", "[", "{", ";", "operator")]
        is_function = self._at(start + len(head)) in ("(", "operator")
        if is_function and "__shared__" not in head:
            # Inlined as on a GPU: each call then has its own barriers and memory instructions.
            is_lambda = self._at(i - 1) == "]" and self._at(i + 1) == "("
            self._edits[i] = "__attribute__((always_inline))" * (self._inline and not is_lambda)
            return
        outline = list(self._outline(start))
        self._edits |= {j: "" for j in outline if self._tokens[j] in _SPACES} | {i: ""}
        names = self._declared_names(outline)
        if not names or self._tokens[outline[-1]] != ";":
            return
        if "__shared__" in head:
            self._shared(outline, names, dynamic="extern" in head)
        elif not {"constexpr", "template", "extern"} & set(head):
            if "const" not in head or all(self._at(j + 1) == "[" for j in names):
                self._variable(outline, names, "kConstant" if "__constant__" in head else "kGlobal")

    def _declared_names(self, outline: list[int]) -> list[int]:
        names: list[int] = []
        name, closed = None, False
        for j in outline:
            token = self._tokens[j]
            if token in (",", ";"):
                names += [] if name is None else [name]
                name, closed = None, False
            elif token in ("[", "="):
                closed = True
            elif token.isidentifier() and not closed:
                name = j
        return names

    def _shared(self, outline: list[int], names: list[int], dynamic: bool) -> None:
        """`__shared__ float a[8];` becomes a typedef, and a reference into the runtime's memory."""
        start, end = outline[0], outline[-1]
        start = self._statement_start(start)
        for j in range(start, end):
            if self._tokens[j] in ("alignas", "__attribute__") and "{" not in self._tokens[start:j]:
                self._erase(j, self._closer(j + 1))
        self._edits |= {j: "" for j in outline if self._tokens[j] in ("static", "extern")}
        self._edits[start] = "typedef " + self._edits.get(start, self._tokens[start])
        self._edits[end] = ";"
        for j in names:
            name = self._tokens[j]
            self._edits[j] = kind = f"hm_{name}_{j}"
            memory = f'hm_variable(hm::kShared, "{name}", hm::shape_of<{kind}>, nullptr)'
            memory = "hm_dynamic_shared()" if dynamic else memory
            self._edits[end] += f" static {kind}& {name} = *({kind}*){memory};"

    def _variable(self, outline: list[int], names: list[int], space: str) -> None:
        """A `__constant__` or `__device__` variable only gives its first value to the runtime's."""
        self._edits[outline[-1]] = ";"
        for j in names:
            name = self._tokens[j]
            self._edits[j] = initial = f"hm_{name}_{j}"
            moved = f'hm::relocated(hm::{space}, "{name}", {initial})'
            self._edits[outline[-1]] += f" static auto& {name} = {moved};"
