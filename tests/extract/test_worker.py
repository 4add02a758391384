"""The worker's part, on the real compilers. See scripted_gpu.py for what stands in for a GPU."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness_min import check
from harness_min.extract import proof, read
from harness_min.isolation import children

pytest.importorskip("triton")
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripted")
    files = [HERE / "problems" / f"{name}.py" for name in ("block", "product", "branch", "lookup")]
    command = [sys.executable, HERE / "scripted_gpu.py", folder, *files[:3], "--max-autotune"]
    environment = children.environment(TRITON_INTERPRET="0")
    done = subprocess.run([*command, files[3]], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def test_max_autotune_saves_the_winner_and_not_the_first_or_last_build(out):
    record = read(out / "lookup_tuned")
    (kernel,) = record.kernels
    assert (kernel.config["XBLOCK"], kernel.config["num_warps"]) == (64, 2)
    assert kernel.config not in (kernel.tried[0]["config"], kernel.tried[-1]["config"])
    assert {t["config"]["XBLOCK"] for t in kernel.tried if t["code"] == kernel.ptx_code} == {64}
    assert ".reqntid 64" in record.ptx(kernel) and kernel.built["grid"] == [21, 1, 1]
    assert not proof.objections(kernel)


def test_each_kernel_is_saved_with_its_part_of_the_graph(out):
    record = read(out / "block")
    assert record.status == "pending" and len(record.kernels) >= 3
    for kernel in record.kernels:
        assert f".entry {kernel.name}(" in record.ptx(kernel)
        assert f"def {kernel.name}(" in record.source(kernel)
        assert "# Graph fragment:" in record.source(kernel)
    assert sum("aten.cumsum" in record.source(kernel) for kernel in record.kernels) == 1


@pytest.mark.parametrize("name", ["block", "lookup_tuned"])
def test_the_candidate_passes_the_judge_away_from_its_folder(out, name, tmp_path):
    (alone := tmp_path / "mine.py").write_bytes((out / name / "candidate.py").read_bytes())
    verdict = check(out / name / "model.py", alone)
    assert verdict.passed, verdict
    assert verdict.kernels == [kernel.name for kernel in read(out / name).kernels]


@pytest.mark.parametrize(("name", "reason"), [("product", "no_triton"), ("branch", "graph_break")])
def test_a_problem_with_nothing_to_extract_says_why(out, name, reason):
    record = read(out / name)
    assert (record.status, record.reason, record.kernels) == ("rejected", reason, [])
    assert not (out / name / "candidate.py").exists()
