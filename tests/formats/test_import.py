"""Other benchmarks' problems, written here in their formats, become problem files."""

import json
import sys

import pytest
import torch
import yaml
from typer.testing import CliRunner

from harness_min import Problem, check
from harness_min.cli.main import app
from harness_min.formats import FormatError, import_problem
from harness_min.judge.verdict import Refusal

DEFINITION = {
    "name": "gated",
    "description": "Scales a gate.",
    "axes": {
        "both": {"type": "expr", "expression": "2 * width"},
        "rows": {"type": "var"},
        "width": {"type": "const", "value": 24},
    },
    "constraints": ["rows > 0", "x.max() < 100"],
    "inputs": {
        "x": {"shape": ["rows", "both"], "dtype": "float32"},
        "norm_weight": {"shape": ["width"], "dtype": "float32"},
        "rstd": {"shape": ["rows", "1"], "dtype": "float32"},
        "scale": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": {"shape": ["rows", "width"], "dtype": "float32"}},
    "reference": "import torch\nwidth = 2  # not the axis\n"
    "def run(x, norm_weight, rstd, scale):\n"
    "    a, b = x.chunk(width, -1)\n"
    "    return (a + b) * norm_weight * rstd.sqrt() * scale\n",
}
WORKLOADS = [
    {"uuid": str(i), "axes": {"rows": rows}, "inputs": {"scale": {"type": "scalar", "value": 0.5}}}
    for i, rows in enumerate([16, 3, 16])
]
TASK = {
    "files": [
        {"name": "submission.py", "source": "@SUBMISSION@"},
        {"name": "utils.py", "source": "../utils.py"},
        {"name": "reference.py", "source": "reference.py"},
    ],
    "description": "Halve and add.",
    "tests": [{"size": 7, "seed": 1}, {"size": 64, "seed": 2}],
    "benchmarks": [{"size": 64, "seed": 3}, {"size": 128, "spread": 3, "seed": 4}],
}
UTILS = """
import functools
import not_installed

@functools.cache
def factor():
    return 0.5

def make_checker(reference):
    return not_installed.checker(reference)
"""
REFERENCE = """
import torch
from utils import factor as half, make_checker

def ref_kernel(data):
    a, b = data
    return a * half() + b

def generate_input(size: int, seed: int, spread=1):
    generator = torch.Generator(device="cuda").manual_seed(seed)
    a = torch.randn(size, device="cuda", generator=generator) * spread
    return a, torch.empty(size, device="cuda")

check_implementation = make_checker(ref_kernel)
"""


def save(file, text, windows=False):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, "utf-8-sig" if windows else "utf-8", newline="\r\n" if windows else "\n")
    return file


def definition(folder, workloads=WORKLOADS, windows=False, **changes):
    save(folder / "workload.jsonl", "\n".join(map(json.dumps, workloads)) + "\n\n", windows)
    return save(folder / "definition.json", json.dumps(DEFINITION | changes, indent=1), windows)


def task(folder, windows=False, reference=REFERENCE, **changes):
    save(folder / "utils.py", UTILS, windows)
    save(folder / "add" / "reference.py", reference, windows)
    return save(folder / "add" / "task.yml", yaml.safe_dump(TASK | changes), windows)


def load(source, **overrides):
    return Problem(import_problem(source, source.parent / "out").file, overrides).module


def test_a_definition_becomes_a_problem_that_tells_right_from_wrong(tmp_path):
    module = load(definition(tmp_path))
    assert (module.timed_shapes, module.cpu_shape) == ([{"rows": 16}, {"rows": 3}], {"rows": 3})
    x, weight, rstd, scale = module.get_inputs()
    assert (x.shape, weight.shape, scale) == ((16, 48), (24,), 0.5) and rstd.min() > 0

    def reason(weighted):
        def candidate(x, weight, rstd, scale):
            return (x[:, :24] + x[:, 24:]) * (weight if weighted else 1) * rstd.sqrt() * scale

        return check(module.__file__, candidate, allow_library=True).reason

    assert (reason(weighted=True), reason(weighted=False)) == ("ok", "wrong_values")


@pytest.mark.parametrize("sizes", [{"width_": 12}, {"rows": 0}])
def test_constant_axes_and_constraints_hold_when_sizes_change(tmp_path, sizes):
    with pytest.raises(Refusal, match="AssertionError"):
        load(definition(tmp_path), **sizes)


def test_a_flashinfer_data_set_is_found_from_either_file(tmp_path):
    lines = [{"definition": "gated", "workload": w, "solution": None} for w in WORKLOADS]
    lines.append({"definition": "other", "workload": {"axes": {"rows": 99}, "inputs": {}}})
    files = [
        save(tmp_path / "definitions/norm/gated.json", json.dumps(DEFINITION)),
        save(tmp_path / "workloads/norm/gated.jsonl", "\n".join(map(json.dumps, lines))),
    ]
    assert [load(file).timed_shapes for file in files] == [[{"rows": 16}, {"rows": 3}]] * 2


def test_custom_inputs_may_come_from_a_function_named_like_ours(tmp_path):
    maker = "def get_inputs(v, device):\n    return {'x': torch.full([v['both']], v['scale'])}"
    inputs = {"x": {"type": "custom"}, "scale": {"type": "scalar", "value": 4.0}}
    source = definition(
        tmp_path,
        [{"axes": {"rows": 1}, "inputs": inputs}],
        reference=DEFINITION["reference"] + maker,
        custom_inputs_entrypoint="get_inputs",
    )
    assert load(source).get_inputs()[0].tolist() == [4.0] * 48


def test_each_shape_reads_its_own_recording(tmp_path, monkeypatch):
    def workload(rows):
        recorded = {"type": "safetensors", "path": f"blob/{rows}.safetensors", "tensor_key": "k"}
        return {"axes": {"rows": rows}, "inputs": {"rstd": recorded}}

    source = definition(tmp_path / "set" / "gated", [workload(rows) for rows in (2, 3, 5)])
    with pytest.raises(FormatError, match=r"not here, such as blob/5\.safetensors"):
        load(source)
    for rows in (2, 5):
        save(tmp_path / "set" / "blob" / f"{rows}.safetensors", "")
    assert "blob/3.safetensors: 1" in import_problem(source, tmp_path / "out").notes[0]
    reader = type(sys)("reader")  # in place of the package: it answers with the file's name
    reader.load_file = lambda file: {"k": file}
    monkeypatch.setitem(sys.modules, "safetensors.torch", reader)
    second = load(source).timed_shapes[1]
    assert load(source, **second).get_inputs()[2].endswith("5.safetensors")
    with pytest.raises(Refusal, match="fixed sizes"):
        load(source, rows=4)


def test_a_task_becomes_one_file_that_runs_without_a_gpu(tmp_path):
    module = load(task(tmp_path))
    assert module.timed_shapes == [{"size": 64, "spread": 1}, {"size": 128, "spread": 3}]
    assert module.extra_shapes == [{"size": 7, "spread": 1}]
    (first, blank), (second, _) = module.get_inputs(), module.get_inputs()
    assert not torch.equal(first, second) and not blank.any()
    for factor, reason in [(0.5, "ok"), (0.4, "wrong_values")]:
        verdict = check(module.__file__, lambda a, b, f=factor: a * f + b, allow_library=True)
        assert verdict.reason == reason, verdict


def test_a_cpu_checks_the_small_cases_and_names_the_rest(tmp_path):
    tests = [{"size": size} for size in (2**34, 7, 2**33, 9)]
    problem = load(task(tmp_path, tests=tests)).__file__
    verdict = check(problem, lambda a, b: a / 2 + b, allow_library=True, device="cpu")
    assert verdict.passed and f"shape size={2**33}, spread=1 and 1 more" in repr(verdict), verdict
    wrong_at_9 = check(problem, lambda a, b: a / 2 + b + (len(a) == 9), allow_library=True)
    assert wrong_at_9.reason == "wrong_values"


@pytest.mark.parametrize("write", [definition, task])
def test_files_saved_on_windows_give_the_same_problem(tmp_path, write):
    sources = write(tmp_path / "plain"), write(tmp_path / "My Files", windows=True)
    plain, saved = (import_problem(s.parent, s.parent / "out").file.read_bytes() for s in sources)
    assert plain == saved


def test_a_description_stays_text(tmp_path):
    words = 'coding: utf-7"""\rraise SystemExit\x0craise SystemExit\0 中文'
    source = definition(tmp_path, name=words, description=words, constraints=[words, "exit()"])
    assert load(source).rows == 16 and "中文" in (tmp_path / "out/model.py").read_text("utf-8")


@pytest.mark.parametrize(
    ("write", "changes", "words"),
    [
        (definition, {"reference": "def run(:"}, "does not parse"),
        (definition, {"reference": "pass"}, r"does not define run\(\)"),
        (definition, {"axes": []}, "needs `axes`, of type dict"),
        (definition, {"axes": {"a b": {"type": "var"}}}, "'a b' as a name"),
        (definition, {"axes": {"n": {"type": "expr", "expression": "exit()"}}}, "no arithmetic"),
        (definition, {"axes": {"n": {"type": "expr", "expression": "n"}}}, "by each other"),
        (definition, {"axes": {}}, "the axis 'rows', which the definition lacks"),
        (definition, {"inputs": {"x": {"shape": [], "dtype": "int3"}}}, "'int3'"),
        (definition, {"workloads": []}, "no workload for gated"),
        (definition, {"workloads": [{"inputs": {}}]}, "needs `rows`, of type int"),
        (definition, {"workloads": [WORKLOADS[0], 3]}, "Line 2 of"),
        (task, {"benchmarks": []}, "no benchmarks"),
        (task, {"benchmarks": [{"rows": 1}]}, r"does not fit generate_input\(size, seed, spread\)"),
        (task, {"benchmarks": [{"seed": 1}]}, "gives no size"),
        (task, {"multi_gpu": True}, "several GPUs"),
        (task, {"files": [{"name": "reference.py", "source": "gone.py"}]}, "Cannot read .*gone"),
        (task, {"reference": "import utils"}, "has `import utils`"),
    ],
)
def test_a_faulty_problem_is_refused_with_its_cause(tmp_path, write, changes, words):
    with pytest.raises(FormatError, match=words):
        import_problem(write(tmp_path, **changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_command_never_replaces_a_file_that_was_edited(tmp_path):
    words = ["import", str(definition(tmp_path)), str(tmp_path / "out")]
    for _ in range(2):
        assert "with 2 timed shapes" in CliRunner().invoke(app, words).output
    save(tmp_path / "out" / "model.py", "mine")
    refused = CliRunner().invoke(app, words)
    assert refused.exit_code == 2 and "exists already" in refused.output
    assert (tmp_path / "out" / "model.py").read_text() == "mine"


def test_check_names_the_command(tmp_path):
    first, second = definition(tmp_path / "a"), task(tmp_path)
    for path in (first, first.parent, second, second.parent, second.with_name("reference.py")):
        verdict = check(path, "add/cuda_1_scalar.py")
        assert verdict.reason == "usage" and f"harness-min import {path} DIR" in verdict.message
