"""Which module-level names a file's model reads, while it is built and while it is called."""

import ast
import symtable
from dataclasses import dataclass

_Function = ast.FunctionDef | ast.Lambda


@dataclass(frozen=True)
class Reads:
    built: frozenset[str]
    called: frozenset[str]

    @property
    def all(self) -> frozenset[str]:
        return self.built | self.called


def read_by_model(source: bytes) -> Reads:
    """Follow Model and ModelNew through the classes and functions of their own file."""
    definitions: dict[str, ast.ClassDef | _Function] = {}
    for node in ast.parse(source).body:
        match node:
            case ast.ClassDef() | ast.FunctionDef():
                definitions[node.name] = node
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda() as function):
                definitions[name] = function
    found: dict[bool, set[str]] = {True: set(), False: set()}  # by whether it is being built

    def follow(node: ast.AST, building: bool) -> None:
        if isinstance(node, ast.ClassDef):
            for part in [*node.bases, *node.body]:
                is_method = isinstance(part, ast.FunctionDef) and part.name != "__init__"
                follow(part, building=not is_method)
            return
        for name in _globals_in(node) - found[building]:
            found[building].add(name)
            if name in definitions:
                follow(definitions[name], building)

    for name in definitions.keys() & {"Model", "ModelNew"}:
        follow(definitions[name], building=True)
    return Reads(frozenset(found[True]), frozenset(found[False]))


def _globals_in(node: ast.AST) -> set[str]:
    names, scopes = set(), [symtable.symtable(ast.unparse(node), "model", "exec")]
    while scopes:
        scope = scopes.pop()
        names |= {s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced()}
        scopes += scope.get_children()
    return names
