"""With a GPU, the CPU still looks for the faults that a GPU hides."""

import functools
import time

import pytest
import torch

from harness_min import Problem, check
from harness_min.backends import interpreter
from harness_min.judge import cpu_checks
from harness_min.judge.evidence import Evidence
from harness_min.judge.request import Request, read_candidate
from harness_min.judge.verdict import Refusal

pytestmark = pytest.mark.skipif(not interpreter.installed(), reason="needs Triton")

PROBLEM = """
import torch
n = {n}
{more}
class Model(torch.nn.Module):
    def forward(self, x):
        return 2 * x
def get_inputs():
    return [torch.randn(n)]
def get_init_inputs():
    return []
"""
CANDIDATE = """
import torch, triton, triton.language as tl

@triton.jit
def double(x, out, scratch, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    value = tl.load(x + i, {mask})
    {line}
    tl.store(out + i, 2 * value, i < n)

class ModelNew(torch.nn.Module):
    def forward(self, x):
        {check}
        out = torch.empty_like(x := x.contiguous())
        double[(triton.cdiv(len(x), 1024),)](x, out, x.new_zeros(1), len(x))
        return out
"""
RACY_BACKWARD = """
racy = ModelNew()

class Double(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x + x)
    backward = staticmethod(lambda context, upstream: racy(upstream))

class ModelNew(torch.nn.Module):
    def forward(self, x):
        return Double.apply(x)
"""
RACE = {"line": "tl.store(scratch, tl.load(scratch) + 1)"}
STRAY = {"mask": "None"}
ASSEMBLY = {"line": 'tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [i], tl.int32, True, 1)'}
LARGE = 2**24


def write(folder, n, more="", mask="i < n", line="", check=""):
    (folder / "model.py").write_text(PROBLEM.format(n=n, more=more))
    (folder / "new.py").write_text(CANDIDATE.format(mask=mask, line=line, check=check))
    return folder / "model.py", folder / "new.py"


def beside(problem, candidate, evidence):
    request = Request(
        "check", problem, candidate, "cuda", 300, False, {}, seed=1, as_declared=False
    )
    gpu = torch.device("cuda", 0)  # which is never touched
    return cpu_checks.beside(gpu, request, Problem(problem), read_candidate(candidate), evidence)


CASES = {
    "sound": (LARGE, {}, "held", ""),
    "a race": (LARGE, RACE, "race", "with n="),
    "a stray load at the declared size": (3001, STRAY, "out_of_bounds", "x[3001]"),
    "a stray load next door": (LARGE, STRAY, "wrong_at_other_size", "refuse it with an assert"),
    "refused next door": (LARGE, STRAY | {"check": "assert len(x) % 1024 == 0"}, "held", ""),
    "a fixed shape": (4096, STRAY | {"more": "fixed_shape = True"}, "held", ""),
    "a fixed shape, shrunk": (
        LARGE,
        STRAY | {"more": "fixed_shape = True\ncpu_shape = {'n': 100}"},
        "not tried",
        "may need the declared size",
    ),
    "only for a GPU": (4096, ASSEMBLY, "not tried", "Inline assembly"),
}


@pytest.mark.parametrize("name", CASES)
def test_what_the_cpu_adds(tmp_path, name):
    n, edits, outcome, words = CASES[name]
    evidence = Evidence({})
    try:
        with beside(*write(tmp_path, n, **edits), evidence) as finish:
            finish()
    except Refusal as refusal:
        assert refusal.reason == outcome and words in str(refusal), str(refusal)
    else:
        assert ("held" if evidence.held else "not tried") == outcome, evidence
        assert words in "".join(evidence.not_tried)


def test_a_backward_pass_is_checked_though_nobody_asked_for_it(tmp_path):
    problem, candidate = write(tmp_path, 4096, **RACE)
    candidate.write_text(candidate.read_text() + RACY_BACKWARD)
    with pytest.raises(Refusal, match="A race"), beside(problem, candidate, Evidence({})) as finish:
        finish()


def test_a_check_does_not_pay_for_importing_sympy(tmp_path, monkeypatch):
    monkeypatch.setenv("ANY_NEW_SETTING", "1")  # starts a server that no other test has used
    problem, candidate = write(tmp_path, 8, check="assert was_imported")
    first = "import sys\nwas_imported = 'sympy' in sys.modules\n"
    candidate.write_text(first + candidate.read_text())
    with beside(problem, candidate, evidence := Evidence({})) as finish:
        finish()
    assert evidence.held == [cpu_checks.WHAT], evidence.not_tried


def test_a_candidate_that_is_no_file_is_said_not_to_be_checked(tmp_path):
    with beside(
        write(tmp_path, 8)[0], functools.partial(torch.mul, 2), seen := Evidence({})
    ) as end:
        end()
    assert "not in a file" in seen.not_tried[0]


def test_a_run_that_fails_on_the_gpu_does_not_wait_for_the_cpu(tmp_path):
    files = write(tmp_path, 8, check="__import__('time').sleep(600)")
    started = time.monotonic()
    with pytest.raises(Refusal, match="on the GPU"), beside(*files, Evidence({})):
        raise Refusal("wrong_values", "on the GPU")
    assert time.monotonic() - started < 60


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_the_verdict_on_a_gpu(tmp_path, name):
    n, edits, outcome, words = CASES[name]
    verdict = check(*write(tmp_path, n, **edits), device="cuda")
    assert verdict.reason == ("ok" if outcome in ("held", "not tried") else outcome), verdict
    assert words in repr(verdict) and (cpu_checks.WHAT in verdict.held) == (outcome == "held")
