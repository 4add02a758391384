"""Load an extension for the CPU runner, and give it the face that torch's builder would."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import torch

from harness_min.backends import internals, swallowed
from harness_min.backends.cpu import rejections
from harness_min.languages.extension import cpu_build
from harness_min.languages.extension.host import Host, Mismatch
from harness_min.languages.extension.project import Project

# Dropping one would take its operators away.
_libraries: dict[str, torch.library.Library] = {}


@dataclass
class _Overload:
    number: int
    names: list[str] = field(default_factory=list)  # only those that py::arg gave
    defaults: dict[str, Any] = field(default_factory=dict)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        later, given = self.names[len(args) :], self.defaults | kwargs
        if kwargs.keys() - set(later) or set(later) - given.keys():
            raise Mismatch(f"the arguments {', '.join(self.names) or 'by position'}")
        return [*args, *(given[name] for name in later)]


def load(project: Project) -> ModuleType | str:
    """Return the module. For one that only registers operators, return a path, as torch does."""
    build = cpu_build.build(project)
    host = Host(project, build)
    overloads: dict[str, list[_Overload]] = {}
    for verb, name, *rest in sorted(host.definitions, key=lambda d: d[0] == "implementation"):
        if verb == "function":
            overloads.setdefault(name, []).append(latest := _Overload(*rest))
        elif verb == "parameter":
            latest.names.append(name)
            latest.defaults |= dict(zip([name], rest, strict=False))
        else:
            _register(host, name, *rest)
    if not project.is_python_module:
        return build.program
    if host.modules != [project.name]:
        raise project.failure(
            f"It defines no Python module named {project.name}. Pass functions=[...], or write "
            "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {...}."
        )
    module = ModuleType(project.name)
    for name, candidates in overloads.items():
        setattr(module, name, _function(host, name, candidates))
    return module


def _function(host: Host, name: str, overloads: list[_Overload]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():  # Dynamo cannot trace it, so end its graph here
            return torch.compiler.disable(function)(*args, **kwargs)
        with swallowed.calling():
            for overload in overloads:
                try:
                    return host.call(overload.number, overload.bind(args, kwargs))
                except Mismatch as mismatch:
                    wanted = str(mismatch)
            given = [type(x).__name__ for x in args] + [f"{key}=..." for key in kwargs]
            raise TypeError(
                f"{name}(): incompatible function arguments. It was called with "
                f"({', '.join(given)}), and wants {wanted}."
            )

    function.__name__ = function.__qualname__ = name
    return _Builtin(function)


class _Builtin(functools.partial[Any]):
    """Like a compiled function, it does not become a method when a class holds it."""

    def __get__(self, instance: object, owner: type | None = None) -> "_Builtin":
        return self

    def __deepcopy__(self, memo: object) -> "_Builtin":
        return self


def _register(host: Host, space: str, text: str, key: str | None = None, number: int = 0) -> None:
    """Define an operator by its schema, or with a `key`, implement it."""
    if space not in _libraries:
        _libraries[space] = torch.library.Library(space, "FRAGMENT")
    if key is None:
        if "(" not in text:
            raise rejections.refusal("an operator whose schema is inferred from C++", text)
        _libraries[space].define(text)
    elif key in ("CUDA", "Any", "CompositeExplicitAutograd", "CompositeImplicitAutograd"):
        name = text.partition("(")[0].rpartition("::")[2]
        family, _, overload = name.partition(".")
        operator = getattr(getattr(getattr(torch.ops, space), family), overload or "default")
        parameters = internals.schema_arguments(operator)
        defaults = {p.name: p.default_value for p in parameters if p.has_default_value()}
        only = _Overload(number, [p.name for p in parameters], defaults)
        _libraries[space].impl(name, _function(host, name, [only]), "CPU")
    elif key not in ("CPU", "Meta"):  # the stand-in's tensors are all the GPU's
        raise rejections.refusal(f"an operator for the dispatch key {key}", text)
