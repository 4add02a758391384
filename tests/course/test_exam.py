"""The timed test: every operator can be solved, and the clock and the judge decide."""

import json

import pytest
from typer.testing import CliRunner

from harness_min import Verdict, check
from harness_min.cli.main import app
from harness_min.course.exam import operators
from harness_min.course.exam.sitting import Attempt, Sitting

pytest.importorskip("triton")

IN_TRITON = {
    "residual": "x + 0.5 * y",
    "gate": "x * tl.sigmoid(y)",
    "larger": "tl.maximum(x, y) - 1",
    "leaky": "tl.where(x > 0, x, 0.125 * x) + y",
    "mean_size": "tl.sum(tl.abs(inside)) / cols",
    "range": "top - tl.min(tl.where(mask, h, float('inf')))",
    "log_sum_exp": "top + tl.log(tl.sum(tl.where(mask, tl.exp(h - top), 0)))",
    "deviation": "tl.sum(tl.where(mask, tl.abs(h - tl.sum(inside) / cols), 0)) / cols",
    "scale": "h / (1 + tl.abs(s)) * weight",
    "shift": "h - s + weight",
    "clip": "tl.minimum(h * weight, 0.25 * s)",
}
SOLUTION = """
import torch, triton, triton.language as tl

@triton.jit
def row(x_ptr, y_ptr, weight_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    mask, offsets = column < cols, tl.program_id(0) * cols + column
    x = tl.load(x_ptr + offsets, mask=mask, other=0).to(tl.float32)
    y = tl.load(y_ptr + offsets, mask=mask, other=0).to(tl.float32)
    weight = tl.load(weight_ptr + column, mask=mask).to(tl.float32)
    h = {}
    inside, top = tl.where(mask, h, 0), tl.max(tl.where(mask, h, -float('inf')))
    s = {}
    tl.store(out_ptr + offsets, {}, mask=mask)

class ModelNew(torch.nn.Module):
    def forward(self, x, y, weight):
        out, (rows, cols) = torch.empty_like(x), x.shape
        row[(rows,)](x, y, weight, out, cols, triton.next_power_of_2(cols), num_warps=8)
        return out
"""


def solution(operator):
    return SOLUTION.format(*(IN_TRITON[part] for part in vars(operator).values()))


def exam(*words):
    return CliRunner().invoke(app, ["exam", *map(str, words)])


def judge(tmp_path, operator, answer, **options):
    (tmp_path / "model.py").write_text(operator.problem)
    (tmp_path / "answer.py").write_text(answer)
    return check(tmp_path / "model.py", tmp_path / "answer.py", **options)


@pytest.mark.parametrize("operator", operators.ALL, ids=lambda o: "-".join(vars(o).values()))
def test_one_kernel_solves_it(tmp_path, operator):
    verdict = judge(tmp_path, operator, solution(operator))
    assert verdict.passed and not verdict.warnings, verdict


@pytest.mark.parametrize(
    ("statistic", "careless"),
    [
        ("mean_size", "tl.sum(tl.abs(inside)) / BLOCK"),
        ("range", "tl.max(h) - tl.min(h)"),
        ("log_sum_exp", "tl.log(tl.sum(tl.where(mask, tl.exp(h), 0)))"),
        ("deviation", "tl.sum(tl.abs(inside - tl.sum(inside) / cols)) / cols"),
    ],
)
def test_each_statistic_catches_its_careless_version(tmp_path, statistic, careless):
    operator = operators.Operator("residual", statistic, "shift")
    answer = solution(operator).replace(IN_TRITON[statistic], careless)
    assert judge(tmp_path, operator, answer).status == "fail"


def test_a_sitting_from_the_starter_to_a_pass(tmp_path):
    folder = tmp_path / "my 考试"
    assert "30 minutes" in exam("start", folder).output
    first = exam("grade", folder)
    assert first.exit_code == 1 and "Not passed yet" in first.output

    sitting = Sitting.open(folder)
    sitting.answer.write_text(sitting.operator.problem)  # the reference itself, with no kernel
    assert exam("grade", folder).exit_code == 1
    sitting.answer.write_text(solution(sitting.operator))
    third = exam("grade", folder, "--lang", "zh")
    assert third.exit_code == 0 and "第 3 次提交正确" in third.output


def test_a_right_answer_after_the_time_is_late(tmp_path):
    sitting = Sitting.start(tmp_path)
    sitting.answer.write_text(solution(sitting.operator))
    stored = json.loads((tmp_path / "exam.json").read_text())
    (tmp_path / "exam.json").write_text(json.dumps(stored | {"started": stored["started"] - 1801}))
    done = exam("grade", tmp_path)
    assert done.exit_code == 1 and "Right, but late" in done.output


def test_an_edited_problem_is_neither_used_nor_overwritten(tmp_path):
    sitting = Sitting.start(tmp_path)
    other = next(o for o in operators.ALL if o.use != sitting.operator.use)
    sitting.problem.write_text(other.problem)
    sitting.answer.write_text(solution(other))
    assert sitting.grade().status == "fail" and sitting.problem.read_text() == other.problem


def test_the_fastest_attempt_in_time_counts(tmp_path):
    attempts = [(5, True, 0.5), (20, True, 0.8), (25, False, None), (31, True, 0.99)]
    made = [Attempt(minutes, "", right, speed) for minutes, right, speed in attempts]
    assert Sitting(tmp_path, operators.ALL[0], 0, made).best == made[1]


def test_what_is_not_the_learners_fault_is_no_attempt(tmp_path, monkeypatch):
    broken = Verdict("check", "environment", "No compiler.")
    monkeypatch.setattr("harness_min.judge.api.check", lambda *_, **__: broken)
    Sitting.start(tmp_path)
    assert exam("grade", tmp_path).exit_code == 2 and Sitting.open(tmp_path).attempts == []


@pytest.mark.parametrize(
    ("command", "name", "content", "words"),
    [
        ("start", "notes.txt", "mine", "is in use"),
        ("grade", "notes.txt", "mine", "holds no test"),
        ("grade", "exam.json", "{", "cannot be read"),
        ("grade", "exam.json", '{"format": 2}', "its format is 2"),
    ],
)
def test_an_unusable_folder_is_named_and_left_alone(tmp_path, command, name, content, words):
    (tmp_path / name).write_text(content)
    done = exam(command, tmp_path)
    assert done.exit_code == 2 and words in done.output
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: content}


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("statistic", ["range", "deviation"])
def test_on_a_gpu_the_spread_of_one_value_need_not_be_exactly_zero(tmp_path, statistic, seed):
    operator = operators.Operator("gate", statistic, "clip")
    verdict = judge(tmp_path, operator, solution(operator), device="cuda", seed=seed)
    assert verdict.passed, verdict


@pytest.mark.gpu
@pytest.mark.alone
def test_on_a_gpu_a_pass_earns_a_speed_grade(tmp_path):
    sitting = Sitting.start(tmp_path)
    sitting.answer.write_text(solution(sitting.operator))
    assert sitting.grade().passed
    assert 0.5 < Sitting.open(tmp_path).best.speed < 1.2
