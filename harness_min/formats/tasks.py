"""GPU MODE's tasks: a task.yml that lists cases, and a reference.py beside it."""

import ast
import re
from pathlib import Path
from typing import Any

import yaml

from harness_min.formats.draft import (
    Draft,
    FormatError,
    Shape,
    distinct,
    entry,
    literal,
    parse,
    read_text,
)

_GAP = "\n\n"  # around a function or a class


def find(path: Path) -> Path | None:
    """Return the task file that a path stands for: itself, its folder's, or its reference's."""
    if path.suffix in (".yml", ".yaml") and path.is_file():
        return path
    folder = path.parent if path.name == "reference.py" else path
    return task if (task := folder / "task.yml").is_file() else None


def read(file: Path) -> Draft:
    try:
        task = yaml.safe_load(read_text(file))
    except yaml.YAMLError as error:
        raise FormatError(f"{file} is not valid YAML: {error}") from None
    modules = _modules(task, file)
    if task.get("multi_gpu"):
        raise FormatError(f"{file} is a task for several GPUs, and the judge uses one.")
    title = "Imported from a GPU MODE task, under its own licence."
    origin = modules["reference"]
    draft = Draft(title, str(task.get("description") or ""), _gather(modules), origin)
    draft.require_function("ref_kernel")
    functions = {node.name: node for node in draft.tree.body if isinstance(node, ast.FunctionDef)}
    if not (generate := functions.get("generate_input")):
        raise FormatError(f"{origin} does not define generate_input().")

    benchmarks = _cases(entry(task, "benchmarks", list, file), generate, file)
    tests = _cases(task.get("tests") or [], generate, file)
    if not benchmarks:
        raise FormatError(f"{file} lists no benchmarks.")
    names = {name: draft.claim(name) for name in benchmarks[0]}
    cases = [{names[name]: case[name] for name in names} for case in [*benchmarks, *tests]]
    draft.sizes = [f"{name} = {value!r}" for name, value in cases[0].items()]
    draft.sizes.append("fixed_shape = True  # the task promises no sizes but its own")
    shapes = distinct(cases)  # the benchmarks come first
    timed = len(distinct(cases[: len(benchmarks)]))
    draft.timed_shapes, draft.extra_shapes = shapes[:timed], shapes[timed:]

    arguments = [f"{name}={size}" for name, size in names.items()]
    if "seed" in _parameters(generate):
        draft.sizes.insert(0, "import random\n")
        arguments.append("seed=random.randrange(2**30)")  # the judge seeds this anew for each trial
    drawn = f"generate_input({', '.join(arguments)})"
    if parts := _returned_names(generate):
        draft.parameters, draft.call = parts, f"ref_kernel(({', '.join(parts)}))"
        draft.draw = [f"return list({drawn})"]
    else:
        draft.parameters, draft.call = ["data"], "ref_kernel(data)"
        draft.draw = [f"return [{drawn}]"]
    if re.search(r"^def check_implementation\b", read_text(origin), re.MULTILINE):
        draft.notes.append(
            "The task has its own check_implementation(), which does not carry over. The judge "
            "compares with ref_kernel(), and so refuses another answer that is just as right."
        )
    return draft


def _modules(task: object, file: Path) -> dict[str, Path]:
    """Map the name under which each of a task's files is imported to where it lies."""
    modules = {}
    for item in entry(task, "files", list, file):
        name, source = (
            entry(item, key, str, f"Each of the files in {file}") for key in ("name", "source")
        )
        if name.endswith(".py") and not source.startswith("@"):  # @SUBMISSION@ is the candidate
            modules[name.removesuffix(".py")] = file.parent / source
    if "reference" not in modules:
        raise FormatError(f"{file} lists no reference.py among its files.")
    return modules


def _gather(modules: dict[str, Path]) -> str:
    """Make one text of what the reference needs from a task's files, so that it stands alone."""
    statements = _statements("reference", modules, set())
    wanted, kept = {"ref_kernel", "generate_input"}, set[int]()
    while more := {
        i
        for i, (node, _) in enumerate(statements)
        if i not in kept and (not (bound := _bound(node)) or bound & wanted)
    }:
        kept |= more
        for i in more:
            wanted |= {n.id for n in ast.walk(statements[i][0]) if isinstance(n, ast.Name)}
    futures, texts = list[str](), list[str]()
    for node, text in (statements[i] for i in sorted(kept)):
        if getattr(node, "module", None) == "__future__":
            futures.append(f"{text}\n")
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            if node.name == "generate_input":  # or the judge's inputs would hold stale memory
                text = re.sub(r"\btorch\.empty(_like)?\(", r"torch.zeros\1(", text)
            texts += [_GAP] * (texts[-1:] != [_GAP]) + [f"{text}\n", _GAP]
        elif not (isinstance(node, ast.Import | ast.ImportFrom) and f"{text}\n" in texts):
            texts.append(f"{text}\n")
    return "".join([*futures, *texts])


def _statements(name: str, modules: dict[str, Path], seen: set[str]) -> list[tuple[ast.stmt, str]]:
    """List a file's statements with their text. An import of a sibling becomes the sibling's."""
    seen.add(name)
    source, found = read_text(modules[name]), []
    lines = source.split("\n")
    for node in parse(source, modules[name]).body:
        match node:
            case ast.ImportFrom(module=str(sibling), names=names) if sibling in modules:
                if sibling not in seen:
                    found += _statements(sibling, modules, seen)
                aliases = [f"{alias.asname} = {alias.name}" for alias in names if alias.asname]
                found += [(ast.parse(text).body[0], text) for text in aliases]
            case ast.Import(names=names) if any(alias.name in modules for alias in names):
                raise FormatError(
                    f"{modules[name]} has `{ast.unparse(node)}`. The problem becomes one file, so "
                    "change that to `from ... import ...`."
                )
            case ast.Expr(value=ast.Constant()):
                pass  # a docstring
            case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
                pass
            case _:
                text = ast.get_source_segment(source, node) or ""
                first = min(n.lineno for n in [node, *getattr(node, "decorator_list", [])])
                found.append((node, "\n".join([*lines[first - 1 : node.lineno - 1], text])))
    return found


def _bound(node: ast.stmt) -> set[str]:
    """Name what a statement defines. It names nothing if it may do more, and so must be kept."""
    match node:
        case ast.FunctionDef() | ast.ClassDef():
            return {node.name}
        case ast.Import() | ast.ImportFrom():
            names = {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
            return set() if "*" in names or getattr(node, "module", "") == "__future__" else names
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
    return set()


def _parameters(function: ast.FunctionDef) -> dict[str, ast.expr | None]:
    """Map each parameter to its default."""
    given = function.args
    defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults]
    names = [parameter.arg for parameter in [*given.args, *given.kwonlyargs]]
    return dict(zip(names, [*defaults, *given.kw_defaults], strict=True))


def _cases(cases: Any, generate: ast.FunctionDef, file: Path) -> list[Shape]:
    """Give each case a value for every parameter of generate_input(), but the seed."""
    parameters = _parameters(generate)
    if not isinstance(cases, list):
        raise FormatError(f"The tests in {file} must be a list.")
    completed = []
    for case in cases:
        where = f"The case {case!r} in {file}"
        if not isinstance(case, dict) or not case.keys() - {"seed"} <= parameters.keys():
            raise FormatError(f"{where} does not fit generate_input({', '.join(parameters)}).")
        values = {}
        for name, default in parameters.items():
            if name in case:
                values[name] = literal(case[name], where)
            elif isinstance(default, ast.Constant):
                values[name] = default.value
            elif name != "seed":
                raise FormatError(f"{where} gives no {name}.")
        values.pop("seed", None)
        completed.append(values)
    return completed


def _returned_names(function: ast.FunctionDef) -> list[str]:
    """Name the parts of the tuple that a function ends by returning, if it plainly does."""
    last = function.body[-1]
    if not (isinstance(last, ast.Return) and isinstance(last.value, ast.Tuple)):
        return []
    parts = last.value.elts
    if len(parts) < 2 or any(isinstance(part, ast.Starred) for part in parts):
        return []
    names: list[str] = []
    for position, part in enumerate(parts):
        plain = isinstance(part, ast.Name) and part.id not in [*names, "self", "ref_kernel"]
        names.append(ast.unparse(part) if plain else f"input_{position}")
    return names
