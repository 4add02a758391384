"""Turn what joins host code to kernels into C++, in preprocessed text. Lines stay where they are.

    __global__ void k(float* x) { BODY }
        void k(float* x) { hm::kernel("k", "x", +[](decltype(x) x) { BODY }, x); }
    k<<<blocks, threads>>>(x)
        k(x), hm::launch(blocks, threads)

So the C++ compiler itself picks the overload, deduces the templates and converts the arguments.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness_min.backends.cpu.preprocessed import Preprocessed
from harness_min.backends.outline import (
    CLOSERS,
    Declaration,
    Token,
    blank,
    edited,
    outline,
)

Edit = tuple[int, int, str]

_QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict", "struct", "class", "enum"}
_QUALIFIERS |= {"typename", "register"}
_BASIC_TYPES = {"int", "char", "short", "long", "float", "double", "bool", "signed", "unsigned"}


class Launch(NamedTuple):
    opening: int  # the number of the first token of <<<
    span: tuple[int, int]  # of <<<...>>> in the text
    configuration: str
    closer: Token  # of the arguments


def rewrite(code: Preprocessed) -> Preprocessed:
    edits = [(*t.span(), "") for t in code.tokens if t[0] in ("__host__", "__noinline__")]
    for launch in launches(code.tokens):
        start, end = launch.span
        edits.append((start, end, blank(code.text[start:end])))
        edits.append((*launch.closer.span(), f"), hm::launch({launch.configuration})"))
    functions = [f for d in outline(code.tokens) for f in d.walk() if f.kind == "function"]
    on_device = {name for f in functions if "__device__" in f.head for name in f.names}
    for function in functions:
        if function.body is None:
            continue
        if "__global__" in function.head:
            inside = [t for t in code.tokens if function.start <= t.start() < function.body]
            edits += _kernel(function, inside)
        elif check := _side_check(function, on_device):
            edits.append((function.body, function.body + 1, f"{{ {check}"))
    return Preprocessed(edited(code.text, edits), code.own_folders)


def _openings(tokens: Sequence[Token]) -> Iterator[int]:
    words = [token[0] for token in tokens]
    for i in range(1, len(words)):
        if words[i : i + 3] == ["<"] * 3 and words[i - 1] not in ("operator", "<"):
            yield i


def _outer(tokens: Sequence[Token], first: int) -> Iterator[int]:
    """Walk on from a token, stepping over brackets' insides, and stop at an unopened closer."""
    depth = 0
    for i in range(first, len(tokens)):
        depth -= tokens[i][0] in CLOSERS.values()
        if depth <= 0:
            yield i
        if depth < 0:
            return
        depth += tokens[i][0] in CLOSERS


def launches(tokens: Sequence[Token]) -> Iterator[Launch]:
    for i in _openings(tokens):
        for j in itertools.takewhile(lambda j: tokens[j][0] != ";", _outer(tokens, i + 3)):
            if [token[0] for token in tokens[j : j + 4]] == [">", ">", ">", "("]:
                span = tokens[i].start(), tokens[j + 2].end()
                closer = tokens[max(_outer(tokens, j + 4), default=j + 3)]
                yield Launch(i, span, _spelt(tokens[i + 3 : j]), closer)
                break


def launch_bounds(head: list[Token]) -> list[Token]:
    """Find `__launch_bounds__(...)` among the tokens before a kernel's body."""
    first = next((i for i, token in enumerate(head) if token[0] == "__launch_bounds__"), None)
    return [] if first is None else head[first : max(_outer(head, first + 2)) + 1]


def _spelt(tokens: Sequence[Token]) -> str:
    """Join tokens on one line. Those that touched still do, since `>>` is two of them."""
    gaps = (" " * (a.end() < b.start()) for a, b in itertools.pairwise(tokens))
    return "".join(
        token[0] + gap for token, gap in itertools.zip_longest(tokens, gaps, fillvalue="")
    )


def _kernel(kernel: Declaration, head: list[Token]) -> Iterator[Edit]:
    assert kernel.body
    words, attribute = [token[0] for token in head], launch_bounds(head)
    yield from ((*token.span(), "") for token in attribute)  # it is the launch that checks them
    bounds = f"hm_launch_bounds{_spelt(attribute[1:])};" if attribute else ""
    (name,) = kernel.names
    opener = next(i for i in _outer(head, words.index(name)) if words[i] == "(")
    parameters = list(_parameters(head[opener + 1 : max(_outer(head, opener + 1))]))
    declared = ", ".join(f"decltype({p}){dots} {p}" for p, dots in parameters)
    names = ",".join(p for p, _ in parameters)
    yield (
        kernel.body,
        kernel.body + 1,
        f'{{ hm::kernel("{name}", "{names}", +[]({declared}) {{ {bounds}',
    )
    yield (
        kernel.end - 1,
        kernel.end,
        "}" + "".join(f", {p}{dots}" for p, dots in parameters) + "); }",
    )


def _parameters(tokens: list[Token]) -> Iterator[tuple[str, str]]:
    """Give each parameter's name, and "..." for a pack. One with no name cannot be in use."""
    groups: list[list[str]] = [[]]
    angles, in_default = 0, False
    for i in _outer(tokens, 0):
        word = tokens[i][0]
        if word == "," and not angles:
            groups.append([])
            in_default = False
        elif word == "=" or in_default:
            in_default = True
        elif word in "<>":
            angles += 1 if word == "<" else -1
        elif word == "(" and not angles and tokens[i + 1][0] in "*&":  # float (*tile)[16]
            groups[-1] += [token[0] for token in tokens[i + 1 : max(_outer(tokens, i + 1))]]
        elif not angles:
            groups[-1].append(word)
    for words in groups:
        names = [i for i, w in enumerate(words) if w.isidentifier() and w not in _QUALIFIERS]
        if len(names) > 1 and words[names[-1]] not in _BASIC_TYPES and words[names[-1] - 1] != "::":
            yield words[names[-1]], "..." * ("." in words)


def _side_check(function: Declaration, on_device: set[str]) -> str | None:
    """nvcc refuses a call from one side to the other. Here it shows when the call is made."""
    head = set(function.head)
    if head & {"constexpr", "consteval"} or {"__host__", "__device__"} <= head:
        return None
    (name,) = function.names
    if "__device__" in head:
        wrong, text = "!hm_in_kernel()", f"host code calls the __device__ function {name}"
    elif name in on_device:  # its prototype may have said so
        return None
    else:
        wrong, text = (
            "hm_in_kernel()",
            f"a kernel calls the host function {name}; make it __device__",
        )
    return f'if ({wrong}) hm_stop("not_compilable", "{text}");'
