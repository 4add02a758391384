"""A problem file in the making, and the careful reading that both formats need."""

import ast
import builtins
import keyword
import math
import symtable
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Shape = dict[str, Any]

# What a problem file defines or declares, and what its generated lines use.
_ENTRY_POINTS = {"Model", "get_inputs", "get_init_inputs"}
_RESERVED = {
    *("extra_shapes", "timed_shapes", "cpu_shape", "fixed_shape", "layouts", "input_domain"),
    *("precision", "tie_margin", "flops", "bytes_moved", "backward", "torch", "random"),
}


class FormatError(Exception):
    """The problem cannot be imported. The message names the file and the cause."""


@dataclass
class Draft:
    """The other benchmark's reference code, followed by what makes it a problem of ours."""

    title: str
    description: str
    reference: str
    origin: Path  # the file to blame
    sizes: list[str] = field(default_factory=list)  # module-level lines
    timed_shapes: list[Shape] = field(default_factory=list)
    extra_shapes: list[Shape] = field(default_factory=list)
    helpers: list[str] = field(default_factory=list)  # definitions that get_inputs() needs
    parameters: list[str] = field(default_factory=list)  # of forward()
    call: str = ""  # what forward() returns
    draw: list[str] = field(default_factory=list)  # the lines of get_inputs()
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.tree = parse(self.reference, self.origin)
        table = symtable.symtable(self.reference, self.origin.name, "exec")
        self.defined = {s.get_name() for s in table.get_symbols() if s.is_local()}
        self._taken = self.defined | _ENTRY_POINTS | _RESERVED | vars(builtins).keys()
        if "Model" in self.defined:
            raise FormatError(f"The reference in {self.origin} defines Model, which we need to.")

    def claim(self, name: str) -> str:
        """Return `name` for a new module-level value, with underscores added if it is in use."""
        name = identifier(name, self.origin)
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def require_function(self, name: str) -> None:
        if name not in self.defined:
            raise FormatError(f"The reference in {self.origin} does not define {name}().")

    def text(self) -> str:
        head = [self.title, "", *textwrap.dedent(self.description).strip().splitlines()]
        declarations = [*self.sizes, 'layouts = "contiguous"']
        if smallest := min([*self.extra_shapes, *self.timed_shapes], key=_volume):
            declarations.append(f"cpu_shape = {smallest!r}")
            declarations += _listing("timed_shapes", self.timed_shapes)
            declarations += _listing("extra_shapes", self.extra_shapes)
        parts = [
            "\n".join(map(comment, head)),
            self.reference.strip(),
            "\n".join([*["import torch"] * ("torch" not in self.defined), *declarations]),
            *self.helpers,
            "class Model(torch.nn.Module):\n"
            f"    def forward({', '.join(['self', *self.parameters])}):\n"
            f"        return {self.call}",
            "def get_inputs():\n" + textwrap.indent("\n".join(self.draw), "    "),
            "def get_init_inputs():\n    return []",
        ]
        return "\n\n\n".join(parts) + "\n"


def comment(line: str) -> str:
    """Keep a line of someone's text as text: with no line break, it cannot leave the comment."""
    return ("# " + "".join(c if c.isprintable() else " " for c in line)).rstrip()


def distinct(cases: list[Shape]) -> list[Shape]:
    """Drop the repeats, as of cases that differed only in their seeds."""
    return [case for i, case in enumerate(cases) if case not in cases[:i]]


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FormatError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeError:
        raise FormatError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def parse(source: str, origin: Path) -> ast.Module:
    try:
        compile(source, origin.name, "exec", dont_inherit=True)
        return ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise FormatError(f"The Python code in {origin} does not parse: {error}.") from None


def entry(data: object, key: str, kind: type[T], where: object) -> T:
    """Return `data[key]`, which the format requires, and requires to be of this kind."""
    if not isinstance(data, dict) or not isinstance(value := data.get(key), kind):
        raise FormatError(f"{where} needs `{key}`, of type {kind.__name__}.")
    return value


def identifier(name: object, where: object) -> str:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise FormatError(f"{where} uses {name!r} as a name, which Python does not allow.")
    return name


def literal(value: object, where: object) -> Any:
    """Return a value if its repr() spells it, as is not so for a date or an infinity."""
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        raise FormatError(f"{where} holds {value!r}, which is no plain value.") from None
    return value


def _listing(name: str, shapes: list[Shape]) -> list[str]:
    return [f"{name} = [", *(f"    {shape!r}," for shape in shapes), "]"] if shapes else []


def _volume(shape: Shape) -> int:
    values = (
        sum(v) if isinstance(v, list) and all(type(n) is int for n in v) else v
        for v in shape.values()
    )
    return math.prod(max(n, 1) for n in values if type(n) is int)
