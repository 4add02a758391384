"""The seam between the harness and its languages, and the private APIs beneath both."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import harness_min
from harness_min import languages
from harness_min.backends import internals
from harness_min.backends.errors import KernelFault, SetupError

PACKAGE = Path(harness_min.__file__).parent
CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)


def caused(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "device", "reason"),
    [
        (RuntimeError("Found no NVIDIA driver on your system"), CPU, "needs_gpu"),
        (RuntimeError("Found no NVIDIA driver on your system"), GPU, "exception"),
        (
            RuntimeError("CUDA error: an illegal memory access was encountered"),
            GPU,
            "out_of_bounds",
        ),
        (RuntimeError("Error building extension 'add'"), GPU, "build_failed"),
        (caused(ValueError("wrapped"), KernelFault("race", "two threads")), CPU, "race"),
        (caused(ValueError("wrapped"), MemoryError()), CPU, "out_of_memory"),
        (SyntaxError("invalid syntax"), CPU, "build_failed"),
        (SystemExit(0), CPU, "crash"),
        (KeyError("x"), CPU, "exception"),
    ],
)
def test_an_error_gets_the_reason_of_the_language_that_knows_it(error, device, reason):
    assert languages.classify(error, device, repr).reason == reason


def test_importing_the_languages_does_not_import_torch():
    code = "import sys, harness_min.languages; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture
def untested():
    internals.trouble.cache_clear()
    yield
    internals.trouble.cache_clear()


@pytest.mark.parametrize(
    ("name", "replacement"),
    [
        ("torch.utils._python_dispatch._disable_current_modes", None),
        (
            "torch.utils._python_dispatch._disable_current_modes",
            torch.no_grad,
        ),
        ("torch._C._demangle", str),
    ],
)
def test_a_private_api_that_moved_is_an_error_that_names_the_versions(
    untested, monkeypatch, name, replacement
):
    monkeypatch.setattr(name, replacement)
    verdict = harness_min.check("add", "add/cuda_1_scalar.py")
    assert (verdict.status, verdict.reason) == ("error", "environment")
    assert f"torch {torch.__version__} with Triton" in verdict.message


def test_launches_that_could_not_be_observed_are_an_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", sys)
    monkeypatch.setitem(sys.modules, "triton.runtime.jit", sys)
    with pytest.raises(SetupError, match=r"JITFunction\.run is missing"):
        internals.self_test_triton()


def test_private_apis_of_torch_are_named_in_one_place():
    private = re.compile(r"\btorch(\.\w+)*\._[a-zA-Z]|from torch\S* import _|\._(cdata|schema)\b")
    allowed = ("backends/internals.py", "extract/", "data/", "kernels/")
    files = [
        f
        for f in PACKAGE.rglob("*.py")
        if not f.relative_to(PACKAGE).as_posix().startswith(allowed)
    ]
    assert len(files) > 100
    assert [f.name for f in files if private.search(f.read_text(encoding="utf-8"))] == []
