"""A sweep tries every setting, keeps the wrong ones out of the ranking, and says why."""

import json
import subprocess
import sys

import pytest

from harness_min import sweep

CANDIDATE = '''
import torch
from harness_min import cuda

THREADS, FACTOR = 256, "1.0f"
ELEMENTS = 2 * THREADS
lib = cuda.compile("""
__global__ void add(const float* x, const float* y, float* out, int n) {
  for (int i = 2 * (blockIdx.x * blockDim.x + threadIdx.x), end = i + 2; i < min(n, end); ++i)
    out[i] = x[i] + FACTOR * y[i];
}""", [f"-DFACTOR={FACTOR}"])

class ModelNew(torch.nn.Module):
    def forward(self, x, y):
        out, n = torch.empty_like(x), x.numel()
        lib.add[-(-n // ELEMENTS), THREADS](x, y, out, n)
        return out
'''
VALUES = {"THREADS": [1, 128], "FACTOR": ["2.0f", "1.0f", "oops"]}
REFUSED = {"2.0f": "wrong_values", "oops": "build_failed"}


@pytest.fixture
def candidate(tmp_path):
    (file := tmp_path / "my add.py").write_text(CANDIDATE)
    return file


def test_without_a_gpu_each_setting_is_checked_and_none_is_timed(candidate):
    result = sweep("add", candidate, VALUES, overrides={"n": 700})
    assert (result.verdict.reason, result.best) == ("needs_gpu", None)
    assert [(v.setting, v.reason) for v in result.variants] == [
        ({"THREADS": threads, "FACTOR": factor}, REFUSED.get(factor, "needs_gpu"))
        for threads in VALUES["THREADS"]
        for factor in VALUES["FACTOR"]
    ]
    assert "THREADS=1 FACTOR='oops': build_failed." in str(result)
    assert candidate.read_text() == CANDIDATE


@pytest.mark.gpu
@pytest.mark.alone
def test_on_a_gpu_the_right_settings_are_ranked(candidate):
    result = sweep("add", candidate, VALUES, overrides={"n": 2**22})
    fast, slow, *refused = result.variants
    assert result.verdict.passed and result.best is fast, result
    assert fast.setting == {"THREADS": 128, "FACTOR": "1.0f"} and slow.timed.ms > 3 * fast.timed.ms
    assert [(v.reason, v.timed) for v in refused] == [
        (REFUSED[v.setting["FACTOR"]], None) for v in refused
    ]
    assert f"{fast.timed.speedup:.3f}x" in str(result) and len(refused) == 4


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({}, "at least one constant"),
        ({"THREADS": []}, "at least one constant"),
        ({"THREADS": 64}, "a list of the values"),
        ({"FACTOR": "1.0f"}, "a list of the values"),
        ({"THREAD": [64]}, "no module-level THREAD to try. It assigns: THREADS, FACTOR, "),
        ({"ModelNew": [1]}, "no module-level ModelNew"),
        ({"THREADS": range(1, 66)}, "65 variants"),
    ],
)
def test_bad_values_are_named(candidate, values, words):
    verdict = sweep("add", candidate, values).verdict
    assert verdict.reason == "usage" and words in verdict.message


def test_a_function_has_no_constants_to_replace():
    verdict = sweep("add", lambda x, y: x + y, {"THREADS": [1]}).verdict
    assert verdict.reason == "usage" and "give it a file" in verdict.message


def test_a_file_that_does_not_parse_fails_once(candidate):
    candidate.write_text("THREADS = (")
    result = sweep("add", candidate, {"THREADS": [1, 2]})
    assert (result.verdict.reason, result.variants) == ("build_failed", [])


@pytest.mark.parametrize(
    ("tried", "code", "count"),
    [
        (["THREADS=32,64", "THREADS=64,128"], 3, 3),
        (["FACTOR='2.0f','3.0f'"], 1, 2),
        (["THREADS"], 2, 0),
        (["THREADS=a,b"], 2, 0),
    ],
)
def test_the_command_prints_one_object_and_exits_as_its_verdict(candidate, tried, code, count):
    words = ["sweep", "add", str(candidate), "--json", "--set", "n=700"]
    words += [word for each in tried for word in ("--try", each)]
    done = subprocess.run([sys.executable, "-m", "harness_min", *words], capture_output=True)
    data = json.loads(done.stdout)
    assert (done.returncode, len(data.get("variants", []))) == (code, count), data
    assert data["status"] == ("pass", "fail", "error", "unknown")[code]
