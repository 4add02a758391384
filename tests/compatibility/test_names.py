"""What the released docs show still works. Never edit or remake released.txt."""

import ast
import importlib.util
import inspect
import re
from pathlib import Path

import pytest

from tests.compatibility import shown

ROOT = Path(__file__).parents[2]
RELEASED = Path(__file__).with_name("released.txt").read_text("utf-8").splitlines()


def works(line, commands):
    if line.startswith("harness-min"):
        return line in commands
    name, _, keyword = line.removeprefix("python -m ").removesuffix("=)").partition("(")
    try:
        if line.startswith("python -m "):
            return importlib.util.find_spec(name) is not None
        value = shown.resolve(name)
        if keyword:
            inspect.signature(value).bind_partial(**{keyword: None})
    except (ImportError, AttributeError, TypeError):
        return False
    return True


def has_upgrade_step(line):
    """Whether the changelog names it, or what it belongs to, in full and in backticks."""
    named = re.findall(r"`([^`]+)`", (ROOT / "CHANGELOG.md").read_text("utf-8"))
    specific = (name for name in named if name.count(".") > 1 and " " not in name)
    return line in named or any(line.startswith((f"{name}.", f"{name}(")) for name in specific)


def test_every_name_and_command_that_the_release_showed_works_or_has_an_upgrade_step():
    commands = shown.commands()
    assert len(RELEASED) > 500
    assert [
        line for line in RELEASED if not (works(line, commands) or has_upgrade_step(line))
    ] == []


@pytest.mark.parametrize(
    "line",
    [
        "harness_min.gone",
        "harness_min.judge.gone.Script",
        "harness_min.Verdict.gone",
        "harness_min.kernels.ladder(gone=)",
        "harness-min check --gone",
        "python -m benchmarks.gone",
    ],
)
def test_what_is_gone_is_noticed(line):
    assert not works(line, shown.commands()) and not has_upgrade_step(line)


def test_no_module_only_forwards_to_another():
    def forwards(file):
        body = ast.parse(file.read_bytes()).body
        rest = [node for node in body if not isinstance(node, ast.Import | ast.ImportFrom)]
        idle = [node for node in rest if ast.unparse(node).startswith(("'", '"', "__all__"))]
        return len(rest) < len(body) and rest == idle

    package = ROOT / "harness_min"
    content = (package / "data", package / "kernels")
    files = [f for f in package.rglob("*.py") if not any(map(f.is_relative_to, content))]
    assert forwards(package / "skills/__init__.py")  # a package may gather its own names
    assert [file for file in files if file.name != "__init__.py" and forwards(file)] == []


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_notebooks_import_only_names_on_the_reference_page(lang):
    page = (ROOT / f"docs/{lang}/guide/reference.md").read_text("utf-8")
    listed = {*shown.on_reference(page), *shown.DOTTED.findall(page)}

    def allowed(name):
        if inspect.ismodule(shown.resolve(name)):
            return any(other.startswith(f"{name}.") for other in listed)
        return name in listed or not inspect.ismodule(shown.resolve(name.rpartition(".")[0]))

    used = {
        (chapter.name, name)
        for chapter in ROOT.glob("notebooks/[0-9]*.py")
        for name in shown.used(shown.parse(chapter.read_text("utf-8")))
        if "(" not in name and "__" not in name and shown.exists(name)
    }
    assert ("01_start.py", "harness_min.course.lab.Lab") in used
    assert not allowed("harness_min.course.answers.Answers")
    assert sorted((chapter, name) for chapter, name in used if not allowed(name)) == []
