"""The seam between the harness and its languages, and the private APIs beneath both."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import harness_min
from harness_min import languages
from harness_min.backends import internals, interpreter
from harness_min.backends.errors import KernelFault, SetupError

PACKAGE = Path(harness_min.__file__).parent
GLUON = Path(__file__).parent / "gluon_add.py"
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
        (OSError("libcuda.so.1: cannot open shared object file"), CPU, "needs_gpu"),
        (FileNotFoundError(2, "No such file or directory", "nvidia-smi"), CPU, "needs_gpu"),
        (caused(ImportError("broken"), RuntimeError("NVML not found")), CPU, "needs_gpu"),
        (RuntimeError("q must be on CUDA"), CPU, "needs_gpu"),
        (ModuleNotFoundError("", name="tilelang"), CPU, "unsupported"),
        (ImportError("cannot import name 'tile' from 'cuda'", name="cuda"), GPU, "unsupported"),
        (ImportError("cannot import name 'jitt' from 'helion'", name="helion"), CPU, "exception"),
        (ModuleNotFoundError("", name="fastkernels"), CPU, "exception"),
        (SystemExit(0), CPU, "crash"),
        (KeyError("x"), CPU, "exception"),
    ],
)
def test_an_error_gets_the_reason_of_the_language_that_knows_it(error, device, reason):
    assert languages.classify(error, device, repr).reason == reason


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("tilelang.launch(x)", "needs_gpu"),
        ("int(torch.cuda.current_stream())", "needs_gpu"),  # as compiled code takes a stream
        ("tilelang.lunch(x)", "exception"),
        ("undefined", "exception"),
    ],
)
def test_a_language_that_needs_a_gpu_is_unknown_but_a_typo_fails(tmp_path, line, reason):
    (tmp_path / "tilelang.py").write_text("def launch(x):\n    assert x.device.index == 1\n")
    (path := tmp_path / "candidate.py").write_text(
        f"import torch, tilelang\nclass ModelNew:\n    def __call__(self, x, y):\n        {line}\n"
    )
    assert harness_min.check("add", path, device="cpu").reason == reason


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("raise ValueError('x must be a CUDA tensor of halves')", "exception"),
        ("float('x must be a CUDA tensor')", "needs_gpu"),  # compiled code, which quotes the words
    ],
)
def test_only_code_that_sees_the_cpu_is_believed_to_want_a_gpu(tmp_path, line, reason):
    (path := tmp_path / "candidate.py").write_text(line)
    assert harness_min.check("add", path, device="cpu").reason == reason


NAMES_CUDA = """
import torch
n = 64
scale = torch.tensor(2.0, device="cuda").item()
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.bias = torch.ones(n).cuda()
    def forward(self, x, y):
        return x * scale + y + self.bias + torch.zeros(1, device="cuda:0")
def get_inputs():
    generator = torch.Generator(device="cuda").manual_seed(torch.initial_seed())
    torch.cuda.synchronize()
    return [torch.randn(n, device="cuda", generator=generator), torch.randn(n).to("cuda")]
def get_init_inputs():
    return []
"""


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("bias", "reason"), [(1, "ok"), (0, "wrong_values")])
def test_a_problem_may_name_cuda_on_any_machine(tmp_path, bias, reason, device):
    (problem := tmp_path / "model.py").write_text(NAMES_CUDA)
    verdict = harness_min.check(
        problem, lambda x, y: 2 * x + y + bias, allow_library=True, device=device
    )
    assert verdict.reason == reason, verdict
    assert torch.Generator.__name__ == "Generator"


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
@pytest.mark.parametrize(
    ("words", "reason"), [("0 active drivers", "needs_gpu"), ("a mistake", "broken_problem")]
)
def test_a_reference_that_lacks_only_a_gpu_is_not_broken(tmp_path, words, reason):
    (problem := tmp_path / "model.py").write_text(
        NAMES_CUDA.replace("return x * scale", f"raise RuntimeError({words!r})  #")
    )
    assert harness_min.check(problem, torch.add).reason == reason


def test_such_a_problem_may_be_the_first_to_import_dynamo(tmp_path):
    (problem := tmp_path / "model.py").write_text(NAMES_CUDA + "import torch._dynamo\n")
    code = f"import harness_min; harness_min.Problem({str(problem)!r})"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(not interpreter.installed(), reason="needs Triton")
def test_gluon_is_unknown_on_the_cpu():
    verdict = harness_min.check("add", GLUON, device="cpu")
    assert verdict.status == "unknown" and "Gluon" in verdict.message


@pytest.mark.gpu
def test_gluon_runs_on_a_gpu():
    verdict = harness_min.check("add", GLUON, device="cuda")
    assert verdict.status == "pass", verdict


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
