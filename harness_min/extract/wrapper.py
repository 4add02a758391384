"""Read the module that Inductor wrote, and turn its `call` into plain Triton launches."""

import ast
import re
from typing import Any

from harness_min.extract import definitions
from harness_min.extract.capture import CapturedLaunch

# What Inductor's own table calls. Importing that table would cost every verdict seconds.
_EXTERN = {"mm", "bmm", "addmm", "baddbmm", "convolution"}
_COMMENT = re.compile(r"^# \w+ ?\w* Source Nodes.*\n(#.*\n)*", re.MULTILINE)
_BOOKKEEPING = re.compile(r"args\.clear\(\)|torch\.cuda\.set_device\(.*|\w+ = get_raw_stream\(.*")


class NotPortable(Exception):
    """The call cannot be written as a file of its own."""


def kernels(wrapper: str) -> dict[str, tuple[str, str]]:
    """Map each kernel's name to Inductor's comment on its subgraph, and to its source."""
    lines, found, previous = wrapper.split("\n"), {}, 0
    for node in ast.parse(wrapper).body:
        match node:
            case ast.Assign(  # torch 2.11 holds a kernel in a string
                targets=[ast.Name(name)],
                value=ast.Call(ast.Attribute(_, "triton"), [_, ast.Constant(str(source)), *_]),
            ):
                pass
            case ast.FunctionDef(name) if is_kernel(node):  # torch 2.16 defines it in place
                source = definitions.joined(wrapper, definitions.needed(wrapper, [name]))
            case _:
                continue
        comment = _COMMENT.search("\n".join(lines[previous : node.lineno]))
        found[name] = comment[0] if comment else "", source.strip() + "\n"
        previous = node.end_lineno or 0
    return found


def is_kernel(node: ast.FunctionDef) -> bool:
    return any("triton_heuristics." in ast.unparse(line) for line in node.decorator_list)


def call(wrapper: str, launches: list[CapturedLaunch]) -> ast.FunctionDef:
    """Return `call(args, device)`, with each kernel's grid and configuration written out."""
    functions = [node for node in ast.walk(ast.parse(wrapper)) if isinstance(node, ast.FunctionDef)]
    (function,) = [node for node in functions if node.name == "call"]
    function.args = ast.parse("lambda args, device: 0", mode="eval").body.args  # type: ignore[attr-defined]
    rewriter = _Rewriter(launches)
    rewriter.visit(function)
    if rewriter.pending:
        raise NotPortable("it launches kernels from a loop, a branch or a nested graph")
    return ast.fix_missing_locations(function)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, launches: list[CapturedLaunch]) -> None:
        self.pending = list(launches)

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Expr | ast.Assign) and _BOOKKEEPING.fullmatch(ast.unparse(node)):
            return None
        return super().visit(node)

    def visit_With(self, node: ast.With) -> Any:
        self.generic_visit(node)
        return node.body if "_DeviceGuard" in ast.unparse(node.items[0]) else node

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        match node.func:
            case ast.Name("device") if "cuda" in ast.unparse(node):
                return _parsed("device")
            case ast.Name("device"):
                node.func = _parsed("torch.device")
            case ast.Name("empty_strided_cuda"):
                size, stride, dtype = map(ast.unparse, node.args)
                return _parsed(
                    f"torch.empty_strided({size}, {stride}, dtype={dtype}, device=device)"
                )
            case ast.Attribute(ast.Name("extern_kernels"), name) if name in _EXTERN:
                node.func = _parsed(f"torch.{name}")
            case ast.Attribute(ast.Name(name), "run"):
                return self._launch(name, node)
        return node

    def _launch(self, name: str, node: ast.Call) -> ast.expr:
        if not self.pending or (launch := self.pending.pop(0)).kernel != name:
            raise NotPortable(f"it launches {name} from a loop or a branch")
        values = zip(launch.parameters, map(ast.unparse, node.args), strict=True)
        arguments = [f"{key}=" * launch.by_name + value for key, value in values if key]
        if any(re.search(r"\b[us]\d+\b", argument) for argument in map(ast.unparse, node.args)):
            raise NotPortable(f"a size of {name} depends on the values of the inputs")
        arguments += [f"{key}={value!r}" for key, value in launch.keywords.items()]
        grid = list(launch.grid)
        while grid[1:] and grid[-1] == 1:
            grid.pop()
        return _parsed(f"{name}[{tuple(grid)}]({', '.join(arguments)})")


def _parsed(expression: str) -> ast.expr:
    return ast.parse(expression, mode="eval").body
