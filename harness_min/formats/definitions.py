"""SOL-ExecBench's and flashinfer-bench's definitions, which share nearly all of their schema.

A definition names axes, gives each input a shape in terms of them, and holds the reference's
source. Each line of its workload file sets the variable axes, and says where each input comes from.
"""

import ast
import graphlib
import json
from pathlib import Path
from typing import Any

from harness_min.formats import random_inputs
from harness_min.formats.draft import (
    Draft,
    FormatError,
    Shape,
    comment,
    distinct,
    entry,
    identifier,
    literal,
    read_text,
)

_ARITHMETIC = (
    *(ast.Expression, ast.Name, ast.Constant, ast.Load, ast.BinOp, ast.operator),
    *(ast.UnaryOp, ast.unaryop, ast.Compare, ast.cmpop, ast.BoolOp, ast.boolop),
)
_LOADER = """def _recorded(name):
    from safetensors.torch import load_file

    file, key = _RECORDINGS[{recording}]["inputs"][name]
    return load_file(file)[key]"""


def find(path: Path) -> Path | None:
    """Return the definition that a path stands for: itself, its folder's, or its workloads'."""
    if path.suffix == ".json" and path.is_file():
        return path
    is_workload = path.suffix == ".jsonl" and path.is_file()
    places = [(path.parent if is_workload else path) / "definition.json"]
    if is_workload:
        places += _counterparts(path, "workloads", "definitions", ".json")
    return next((place for place in places if place.is_file()), None)


def read(file: Path, workload_file: Path | None) -> Draft:
    definition = _json(read_text(file), file)
    name = entry(definition, "name", str, file)
    axes, inputs = (entry(definition, key, dict, file) for key in ("axes", "inputs"))
    reference = entry(definition, "reference", str, file).replace("\r\n", "\n")
    title = "Imported from a benchmark's definition, under its own licence."
    draft = Draft(title, f"{name}\n{definition.get('description') or ''}", reference, file)
    draft.require_function("run")
    draft.parameters = [identifier(name, file) for name in inputs]
    draft.call = f"run({', '.join(draft.parameters)})"

    workload_file = workload_file or _workload_file(file)
    workloads = _workloads(workload_file, name)
    sources = {name: _source(name, workloads, workload_file) for name in inputs}
    names = {axis: draft.claim(axis) for axis in axes}
    scalars = {name: draft.claim(name) for name in inputs if sources[name] == "scalar"}
    variable = [a for a in axes if entry(axes[a], "type", str, f"Axis {a} of {file}") == "var"]
    recorded = [name for name in inputs if sources[name] == "safetensors"]
    if recorded:
        workloads = _with_recordings(workloads, recorded, workload_file, draft)
    cases: list[Shape] = []
    for workload in workloads:
        where = f"A workload in {workload_file}"
        case = {names[axis]: entry(workload.get("axes"), axis, int, where) for axis in variable}
        for name, size in scalars.items():
            case[size] = literal(workload["inputs"][name].get("value"), where)
        cases.append(case)

    checks = _declare_axes(draft, definition, names, cases[0])
    if recorded:
        checks += _declare_recordings(draft, workloads, cases, [names[a] for a in variable])
    draft.sizes += checks
    shared = [size for size in scalars.values() if all(c[size] == cases[0][size] for c in cases)]
    draft.timed_shapes = distinct([{k: v for k, v in c.items() if k not in shared} for c in cases])
    _declare_inputs(draft, definition, sources, names, scalars)
    if any(workload.get("tolerance") for workload in workloads):
        draft.notes.append("The workloads' tolerances are not used: the judge derives its own.")
    return draft


# Workloads


def _json(text: str, where: object) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise FormatError(f"{where} is not valid JSON: {error}.") from None


def _counterparts(file: Path, own: str, other: str, suffix: str) -> list[Path]:
    """Find a file's namesakes in another folder of a flashinfer-bench data set."""
    roots = [folder.parent for folder in file.resolve().parents if folder.name == own]
    found = (x for root in roots[:1] for x in (root / other).rglob(f"*{suffix}"))
    return sorted(x for x in found if x.stem == file.stem)


def _workload_file(definition: Path) -> Path:
    places = [definition.with_suffix(".jsonl"), definition.with_name("workload.jsonl")]
    places += _counterparts(definition, "definitions", "workloads", ".jsonl")
    if file := next((place for place in places if place.is_file()), None):
        return file
    raise FormatError(
        f"{definition} has no workloads, which give its sizes. They belong in workload.jsonl "
        f"beside it, or in {definition.stem}.jsonl under workloads/, next to definitions/."
    )


def _workloads(file: Path, definition: str) -> list[dict[str, Any]]:
    found = []
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if not line.strip():
            continue
        where = f"Line {number} of {file}"
        workload = _json(line, where)
        if isinstance(workload, dict) and "workload" in workload:  # flashinfer-bench wraps it
            if workload.get("definition", definition) != definition:
                continue
            workload = workload["workload"]
        entry(workload, "inputs", dict, where)
        found.append(workload)
    if not found:
        raise FormatError(f"{file} has no workload for {definition}.")
    return found


def _source(name: str, workloads: list[dict[str, Any]], file: Path) -> str:
    """Say where an input comes from. One that a workload leaves out is random."""
    given = [workload["inputs"].get(name, {"type": "random"}) for workload in workloads]
    kinds = {entry(spec, "type", str, f"The input {name} in {file}") for spec in given}
    if len(kinds) > 1 or not kinds <= {"random", "scalar", "safetensors", "custom"}:
        raise FormatError(
            f"The input {name} in {file} is {' and '.join(sorted(kinds))}. It must be just one of "
            "random, scalar, safetensors and custom, in all the workloads."
        )
    return kinds.pop()


def _with_recordings(
    workloads: list[dict[str, Any]], recorded: list[str], file: Path, draft: Draft
) -> list[dict[str, Any]]:
    """Keep the workloads whose recorded tensors are here, each with their full paths."""
    kept, missing = [], ""
    for workload in workloads:
        places = {}
        for name in recorded:
            spec, where = workload["inputs"][name], f"The input {name} in {file}"
            path, key = entry(spec, "path", str, where), entry(spec, "tensor_key", str, where)
            # The path starts at the data set's root, which is some folder above this file.
            found = [root / path for root in file.resolve().parents if (root / path).is_file()]
            if found:
                places[name] = (str(found[0]), key)
            else:
                missing = path
        if len(places) == len(recorded):
            kept.append(workload | {"recorded": places})
    if not kept:
        raise FormatError(f"{file} needs recorded inputs that are not here, such as {missing}.")
    if left_out := len(workloads) - len(kept):
        draft.notes.append(f"Workloads left out, for want of files such as {missing}: {left_out}.")
    draft.notes.append("Recorded inputs are read where they lie, with the safetensors package.")
    return kept


# The problem's lines


def _declare_axes(
    draft: Draft, definition: dict[str, Any], names: dict[str, str], first: Shape
) -> list[str]:
    """Write the sizes, and return the assertions that keep the judge from changing them wrongly."""
    constants, formulas, uses = {}, {}, {}
    for axis, spec in definition["axes"].items():
        where = f"Axis {axis} of {draft.origin}"
        if spec["type"] == "const":
            constants[names[axis]] = entry(spec, "value", int, where)
        elif spec["type"] == "expr":
            expression = entry(spec, "expression", str, where)
            if not (formula := _arithmetic(expression, names)):
                raise FormatError(f"{where} is {expression!r}, which is no arithmetic on axes.")
            formulas[names[axis]] = ast.unparse(formula)
            uses[names[axis]] = [n.id for n in ast.walk(formula) if isinstance(n, ast.Name)]
        elif spec["type"] != "var":
            raise FormatError(f"{where} has the type {spec['type']!r}, not const, var or expr.")
    draft.sizes += [f"{name} = {value!r}" for name, value in (first | constants).items()]
    try:
        order = list(graphlib.TopologicalSorter(uses).static_order())
    except graphlib.CycleError:
        raise FormatError(f"The axes of {draft.origin} are defined by each other.") from None
    draft.sizes += [f"{name} = int({formulas[name]})" for name in order if name in formulas]

    checks = []
    if constants:
        fixed = " and ".join(f"{name} == {value}" for name, value in constants.items())
        checks += ["# A kernel may rely on the constant axes.", f"assert {fixed}"]
    for constraint in map(str, definition.get("constraints") or []):
        formula = _arithmetic(constraint, names)
        checks.append(f"assert {ast.unparse(formula)}" if formula else comment(constraint))
    return checks


def _arithmetic(text: str, names: dict[str, str]) -> ast.Expression | None:
    """Parse a formula into the problem's own names, if it holds nothing but axes and numbers."""
    try:
        tree = ast.parse(text.strip(), mode="eval")
    except (SyntaxError, ValueError):
        return None
    for node in ast.walk(tree):
        if not isinstance(node, _ARITHMETIC):
            return None
        if isinstance(node, ast.Name):
            if node.id not in names:
                return None
            node.id = names[node.id]
    return tree


def _declare_recordings(
    draft: Draft, workloads: list[dict[str, Any]], cases: list[Shape], variable: list[str]
) -> list[str]:
    """Add to each case the name of its recording, which is right at that case's sizes alone."""
    recording = draft.claim("recording")
    draft.sizes += [f"{recording} = 'workload 1'", "_RECORDINGS = {"]
    for number, (workload, case) in enumerate(zip(workloads, cases, strict=True), 1):
        case[recording] = f"workload {number}"
        row = {"sizes": [case[name] for name in variable], "inputs": workload["recorded"]}
        draft.sizes.append(f"    {case[recording]!r}: {row!r},")
    draft.sizes.append("}")
    draft.helpers.append(_LOADER.format(recording=recording))
    sizes = f"[{', '.join(variable)}] == _RECORDINGS[{recording}]['sizes']"
    return [f"assert {sizes}, 'recorded inputs have fixed sizes'", "fixed_shape = True"]


def _declare_inputs(
    draft: Draft,
    definition: dict[str, Any],
    sources: dict[str, str],
    names: dict[str, str],
    scalars: dict[str, str],
) -> None:
    custom = draft.claim("custom")
    if "custom" in sources.values():
        function = entry(definition, "custom_inputs_entrypoint", str, draft.origin)
        draft.require_function(function)
        maker = draft.claim("make_custom_inputs")  # theirs is often called get_inputs, as ours is
        draft.helpers.append(f"{maker} = {function}")
        values = ", ".join(f"{name!r}: {size}" for name, size in (names | scalars).items())
        draft.draw.append(f"{custom} = {maker}({{{values}}}, torch.get_default_device())")
    draft.draw.append("return [")
    for name, spec in definition["inputs"].items():
        value = {
            "scalar": scalars.get(name),
            "safetensors": f"_recorded({name!r})",
            "custom": f"{custom}[{name!r}]",
        }.get(sources[name])
        where = f"The input {name} of {draft.origin}"
        value = value or random_inputs.expression(name, spec, names, where)
        draft.draw.append(f"    {value},  # {name}")
    draft.draw.append("]")
