"""Find the names and commands that a checkout's guide, chapters and skills show to users.

    cd CHECKOUT && PYTHONPATH=. python PATH/TO/shown.py > released.txt

Each line is a dotted name, `name(keyword=)` for a parameter, or a command with at most one flag.
"""

import ast
import importlib
import inspect
import pkgutil
import re
import textwrap
from pathlib import Path

PACKAGE = "harness_min"
FENCED = re.compile(r"^ *```python.*\n((?:.*\n)*?) *```", re.MULTILINE)
DOTTED = re.compile(rf"(?<![\w/.]){PACKAGE}(?:\.\w+)+")


def parse(code):
    """Parse Python in which IPython's %magic and !shell lines may stand."""
    return ast.parse(re.sub(r"(?m)^(\s*)[%!](?![ =]).*", r"\1pass", code))


def imports(tree):
    """Map each name that the code imports to the dotted name that it stands for."""
    found = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
    return found


def used(tree):
    """The package's names that the code imports or reaches with a dot, and keywords it passes."""
    ours = {name: full for name, full in imports(tree).items() if full.split(".")[0] == PACKAGE}

    def dotted(node):
        if isinstance(node, ast.Attribute):
            return (owner := dotted(node.value)) and f"{owner}.{node.attr}"
        return isinstance(node, ast.Name) and ours.get(node.id)

    names = {*ours.values(), *filter(None, map(dotted, ast.walk(tree)))}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and (function := dotted(node.func)):
            names |= {f"{function}({keyword.arg}=)" for keyword in node.keywords if keyword.arg}
    return names


def api_calls(page):
    """The arguments of each `api(...)` on the reference page: a module, and perhaps some names."""
    return [ast.literal_eval(f"[{call}]") for call in re.findall(r"\{\{ api\((.+)\) \}\}", page)]


def on_reference(page):
    """The dotted names that the reference page documents."""
    return [
        f"{module}.{name}"
        for module, *names in api_calls(page)
        for name in names or resolve(module).__all__
    ]


def members(cls, attribute=r"\bself\.(\w+)\b(?!\()"):
    """A class's own public methods, properties, fields, and what its methods set on `self`."""
    found = set()
    for base in cls.__mro__:
        if base.__module__.startswith(PACKAGE):
            found |= {*vars(base), *inspect.get_annotations(base)}
            found |= set(re.findall(attribute, inspect.getsource(base)))
    return {name for name in found if not name.startswith("_")}


def resolve(name):
    """Import what a dotted name stands for. A field, which only instances have, gives None."""
    owner, _, last = name.rpartition(".")
    if not owner:
        return importlib.import_module(name)
    parent = resolve(owner)
    if hasattr(parent, last):
        return getattr(parent, last)
    if inspect.isclass(parent) and last in members(parent):
        return None
    return pkgutil.resolve_name(name)


def exists(name):
    try:
        resolve(name.partition("(")[0])
    except (ImportError, AttributeError):
        return False  # a file's name, or a local variable that hides an import
    return True


def _parameters(name):
    if not inspect.isroutine(value := resolve(name)):
        return set()
    listed = inspect.signature(value).parameters.values()
    named = (p.name for p in listed if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
    return {f"{name}({parameter}=)" for parameter in named if parameter != "self"}


def _on_page(file):
    text = file.read_text(encoding="utf-8")
    blocks = [text] if file.suffix == ".py" else map(textwrap.dedent, FENCED.findall(text))
    names = set(DOTTED.findall(text)) | used(parse("\n".join(blocks)))
    names = {name for name in names if "__" not in name and exists(name)}
    mentioned = set(re.findall(r"\.(\w+)", text))
    for name in [name for name in names if "(" not in name and inspect.isclass(resolve(name))]:
        names |= {f"{name}.{member}" for member in members(resolve(name)) & mentioned}
    for name in on_reference(text):
        value, annotated = resolve(name), r"\bself\.(\w+): "  # the page shows only those
        own = members(value, annotated) if inspect.isclass(value) else ()
        for part in (name, *(f"{name}.{member}" for member in own)):
            names |= {part, *_parameters(part)}
    return names | set(re.findall(rf"python -m (?:{PACKAGE}|benchmarks)\.[\w.]+", text))


def commands(command=None, words="harness-min"):
    """Every command, alone and with each of its flags. The reference page lists them all."""
    import typer

    from harness_min.cli.main import app

    command = command or typer.main.get_command(app)
    flags = [flag for p in command.params for flag in p.opts + p.secondary_opts if flag[0] == "-"]
    found = {words, *(f"{words} {flag}" for flag in flags)}
    for name, child in getattr(command, "commands", {}).items():
        found |= commands(child, f"{words} {name}")
    return found


if __name__ == "__main__":
    patterns = ("README.md", "docs/en/**/*.md", "notebooks/[0-9]*.py", "skills/*/SKILL.md")
    pages = [file for pattern in patterns for file in Path().glob(pattern)]
    print(*sorted(commands().union(*map(_on_page, pages))), sep="\n")
