"""Say in Python where a tensor comes from: `x`, `self.conv.weight` or `outputs[0]`."""

import inspect
import keyword
import re
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from harness_min.backends import internals


def input_names(model: Any, count: int) -> list[str]:
    parameters = inspect.signature(model.forward).parameters.values()
    names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD][:count]
    if len(names) < count or {"call", "outputs", "torch"} & set(names):
        return [f"input{number}" for number in range(count)]
    return names


def tensors(model: Any, inputs: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """List every tensor among the inputs and in the model, by the expression that reaches it."""
    seen = set[int]()
    roots = {**inputs, "self": model}
    return {path: x for name, root in roots.items() for path, x in _walk(name, root, seen)}


def find(x: Any, known: Mapping[str, Any]) -> str | None:
    """Spell a tensor as one of `known`, or as a view of one. None if it is neither."""
    if not isinstance(x, torch.Tensor):
        return None
    shared = {
        path: y
        for path, y in known.items()
        if isinstance(y, torch.Tensor) and y.dtype == x.dtype
        if internals.storage_id(y) == internals.storage_id(x)
    }
    for path, y in sorted(shared.items(), key=lambda item: item[1] is not x):
        if (y.shape, y.stride(), y.storage_offset()) == (x.shape, x.stride(), x.storage_offset()):
            return path
    for path, y in shared.items():
        offset = f"{path}.storage_offset() + {x.storage_offset() - y.storage_offset()}"
        return f"{path}.as_strided({tuple(x.shape)}, {x.stride()}, {offset})"
    return None


def spell(value: Any, known: Mapping[str, Any]) -> str | None:
    """Spell what a model returned, containers and all."""
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    if not isinstance(value, dict | list | tuple):
        return find(value, known)
    parts = [spell(item, known) for item in (value.values() if isinstance(value, dict) else value)]
    if None in parts:
        return None
    if isinstance(value, dict):
        return "{" + ", ".join(f"{k!r}: {v}" for k, v in zip(value, parts, strict=True)) + "}"
    items = ", ".join(map(str, parts))
    return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(parts) == 1)})"


def _walk(path: str, value: Any, seen: set[int]) -> Iterator[tuple[str, torch.Tensor]]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, torch.Tensor):
        yield path, value
    elif isinstance(value, torch.nn.Module):
        parameters, buffers, modules = (vars(value)[key] for key in internals.MODULE_REGISTRIES)
        numbered = list(modules) == [str(n) for n in range(len(modules))]
        listed = numbered and type(value) in (torch.nn.Sequential, torch.nn.ModuleList)
        for group in (parameters, buffers, modules):
            for name, item in group.items():
                step = f"{path}[{name}]" if listed and name.isdigit() else _attribute(path, name)
                yield from _walk(step, item, seen)
        for name, item in vars(value).items():
            if name not in internals.MODULE_REGISTRIES:
                yield from _walk(_attribute(path, name), item, seen)
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(f"{path}[{key!r}]", item, seen)


def _attribute(path: str, name: str) -> str:
    plain = re.fullmatch(r"(?!__)[^\W\d]\w*", name) and not keyword.iskeyword(name)
    return f"{path}.{name}" if plain else f"getattr({path}, {name!r})"
