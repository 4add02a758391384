"""The wheel, installed outside the checkout, runs the commands and a downloaded notebook."""

import ast
import importlib.util
import json
import os
import site
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

import nbformat
import pytest

from docs.theme.pages import chapters
from docs.theme.pages.context import Context
from docs.theme.pages.course import Course
from tests.compatibility.shown import imports

ROOT = Path(__file__).parents[1]
CHECKOUT_ONLY = {"harness_min/skills/figures.py", "harness_min/skills/refresh.py"}
RUN_NOTEBOOK = """
import sys, nbclient, nbformat
notebook = nbformat.read(sys.argv[1], 4)
notebook.cells.append(nbformat.v4.new_code_cell("import harness_min; print(harness_min.__file__)"))
nbclient.NotebookClient(notebook, timeout=600).execute()
print(notebook.cells[-1].outputs[0].text)
"""


def run(*command, cwd, code=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{Path(command[0]).parent}{os.pathsep}{environment['PATH']}"
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == code, (done.stdout + done.stderr)[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with the wheel, and an environment that has it and borrows this one's packages."""
    home = tmp_path_factory.mktemp("wheel")
    venv.create(home / "env", with_pip=True, symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": str(home / "env")})
    # Python does not follow the .pth files in these, so the checkout stays out of sight.
    Path(packages, "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    pip = [home / "env/bin/python", "-m", "pip", "--quiet"]
    offline = ["--no-build-isolation"] * bool(importlib.util.find_spec("hatchling"))
    run(*pip, "wheel", "--no-deps", *offline, ROOT, cwd=home)
    run(*pip, "install", "--no-deps", "--ignore-installed", *home.glob("*.whl"), cwd=home)
    return home


@pytest.fixture(scope="module")
def shipped(home):
    with zipfile.ZipFile(next(home.glob("*.whl"))) as wheel:
        return {name: wheel.read(name) for name in wheel.namelist() if ".dist-info/" not in name}


def test_the_wheel_holds_the_whole_package_and_nothing_else(shipped):
    skills = {f"harness_min/data/{f.relative_to(ROOT)}" for f in ROOT.glob("skills/**/*.*")}
    package = {
        file.relative_to(ROOT).as_posix()
        for file in (ROOT / "harness_min").rglob("*")
        if file.is_file() and "__pycache__" not in file.parts and file.name != ".DS_Store"
    }
    assert set(shipped) == (skills | package) - CHECKOUT_ONLY


def test_nothing_in_the_wheel_builds_the_site_records_a_chapter_or_refreshes_figures(shipped):
    tools = {"docs", "benchmarks", "mkdocs", "griffe", "jupytext", "nbclient", "nbformat"}
    left_out = {name.removesuffix(".py").replace("/", ".") for name in CHECKOUT_ONLY}
    imported = {
        (name, module)
        for name, source in shipped.items()
        if name.endswith(".py") and not name.startswith("harness_min/data/")
        for module in imports(ast.parse(source)).values()
    }
    assert any(module == "torch" for _, module in imported)
    assert {(n, m) for n, m in imported if m in left_out or m.partition(".")[0] in tools} == set()


def test_doctor_and_check_work_once_installed(home):
    command = home / "env/bin/harness-min"
    assert json.loads(run(command, "doctor", "--json", cwd=home))["status"] == "pass"
    verdict = json.loads(run(command, "check", "add", "add/cuda_1_scalar.py", "--json", cwd=home))
    assert verdict["status"] == "pass" and verdict["kernels"]
    run(command, "hint", cwd=home, code=2)  # the exercises are in the checkout alone


def test_a_workspace_and_the_skills_work_once_installed(home):
    command = home / "env/bin/harness-min"
    run(command, "init", "work", "--problem", "add", "--start", "add/cuda_1_scalar.py", cwd=home)
    files = "solution/model.py", "solution/model_new.py"
    assert json.loads(run(command, "check", *files, "--json", cwd=home / "work"))["kernels"]
    (home / "project").mkdir()
    run(command, "skills", "install", cwd=home / "project")
    installed = {file.parent.name for file in (home / "project").rglob("SKILL.md")}
    assert installed == {file.parent.name for file in ROOT.glob("skills/*/SKILL.md")}


def test_a_notebook_from_the_site_runs_once_installed(home):
    course = Course(context := Context(ROOT, "en", ""))
    download = home / "01_start.ipynb"
    nbformat.write(chapters.download(context, course, course.chapters["01_start"]), download)
    package = run(home / "env/bin/python", "-c", RUN_NOTEBOOK, download, cwd=home).strip()
    assert Path(package).is_relative_to(home / "env")
