"""Whatever an answer does, it gets a fair result, and so does the next one."""

import contextlib
from types import SimpleNamespace

import psutil
import pytest

from harness_min import kernels
from harness_min.course.grader.client import Grader

RIGHT = "def double(n):\n    return 2 * n\n"


@pytest.fixture(scope="module")
def grader():
    with contextlib.closing(Grader(device="cpu")) as grader:
        yield grader


@pytest.fixture
def grade(checkout, grader):
    def grade(answer, grader=grader, **exercise):
        made = checkout.exercise("01_double", **exercise)
        return grader.grade(made, checkout.write("answers/01_double.py", answer))

    return grade


def test_a_wrong_answer_gets_the_message_of_the_test_and_what_it_printed(grade):
    result = grade("def double(n):\n    print('got', n)\n    return n\n")
    assert (result.status, result.detail) == ("failed", "double(3) should be 6.")
    assert (result.passed, result.total, result.printed) == (1, 2, "got 0\ngot 3")


def test_a_check_speaks_the_language_of_the_report(grade):
    tests = "from harness_min.course.wording import tr\n"
    tests += "def test_it(answer): assert answer.module.double(1) == 3, tr('No.', '不对。')\n"
    assert grade(RIGHT, tests=tests).detail == "No."
    with contextlib.closing(Grader(device="cpu", language="zh")) as chinese:
        assert grade(RIGHT, chinese, tests=tests).detail == "不对。"


def test_an_exception_names_the_line_of_the_answer(grade):
    result = grade("def double(n):\n    return 2 * m\n")
    assert result.detail == "NameError: name 'm' is not defined\n  01_double.py:2: return 2 * m"


@pytest.mark.parametrize(
    ("answer", "cause", "detail"),
    [
        ("import os; os._exit(0)", "crash", "exit code 0"),
        ("import os; os.abort()", "crash", "Abort"),
        ("import sys; sys.exit(0)", "check", "SystemExit"),
        ("raise KeyboardInterrupt", "check", "KeyboardInterrupt"),
        ("input()", "check", "EOFError"),
        ("while True: print('x' * 1000)", "flood", "4"),
        ("def double(n): return double(n)", "check", "RecursionError"),
        ("def double(n)\n", "syntax", "01_double.py:1: expected ':'"),
        ("", "check", "01_double.py does not define 'double'"),
        (RIGHT.encode("utf-16"), "encoding", ""),
        ((RIGHT + "# 翻倍\n").encode("gbk"), "encoding", ""),
    ],
)
def test_an_answer_that_goes_astray_fails_alone(grade, answer, cause, detail):
    result = grade(answer)
    assert (result.status, result.cause) == ("failed", cause)
    assert detail in result.detail
    assert len(result.detail + result.printed) < 1500
    assert grade(RIGHT).status == "solved"


@pytest.mark.parametrize("fork", ["1", "0"])
def test_an_endless_loop_is_ended_with_what_it_started(grade, monkeypatch, fork):
    monkeypatch.setenv("HARNESS_MIN_FORK", fork)
    answer = """
        import subprocess, time
        print(subprocess.Popen(["sleep", "600"]).pid)
        while True: time.sleep(0.01)
    """
    with contextlib.closing(Grader(seconds=3, device="cpu")) as impatient:
        result = grade(answer, impatient)
        assert (result.status, result.cause) == ("failed", "timeout")
        assert grade(RIGHT, impatient).status == "solved"
    with contextlib.suppress(psutil.NoSuchProcess):
        assert psutil.Process(int(result.printed)).status() == psutil.STATUS_ZOMBIE


def test_an_answer_may_take_half_of_the_memory(grade, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=100 * 2**20))
    assert grade("import time; x = b'x' * 2**26; time.sleep(60)").cause == "memory"


def test_one_answer_leaves_nothing_behind_for_the_next(grade):
    assert grade(f"import math; math.pi = 3\n{RIGHT}").status == "solved"
    assert grade(f"import math; assert math.pi > 3\n{RIGHT}").status == "solved"


def test_a_bom_and_crlf_are_fine(grade):
    assert grade(f"# 翻倍\n{RIGHT}".replace("\n", "\r\n").encode("utf-8-sig")).status == "solved"


@pytest.mark.parametrize(
    ("tests", "status", "cause"),
    [
        ("def test_a(): pass\ndef test_b(): pytest.skip('no')", "not judged", "skipped"),
        ("def test_a(): pytest.skip('no')\ndef test_b(): assert 0", "failed", "check"),
        ("pytest.importorskip('no_such_module')", "not judged", "skipped"),
        ("", "not judged", "broken"),
        ("import no_such_module", "not judged", "broken"),
        ("def test_a(anser): pass", "not judged", "broken"),
    ],
)
def test_missing_evidence_never_solves(grade, tests, status, cause):
    result = grade(RIGHT, tests=f"import pytest\n{tests}\n")
    assert (result.status, result.cause) == (status, cause)


def test_without_triton_only_its_exercises_are_not_judged(grade, checkout, monkeypatch):
    hook = checkout.write("absent/sitecustomize.py", "import sys; sys.modules['triton'] = None")
    monkeypatch.setenv("PYTHONPATH", str(hook.parent), prepend=":")
    with contextlib.closing(Grader(device="cpu")) as grader:
        result = grade(RIGHT, grader, needs="triton")
        assert (result.status, result.cause) == ("not judged", "needs_triton")
        assert grade(RIGHT, grader).status == "solved"


def test_the_judge_stays_warm_and_outlives_an_answer_that_dies_in_it(grade):
    pytest.importorskip("triton")
    tests = """
        from harness_min.judge import pool

        def test_judged(answer):
            answer.judge("add")
            print(pool.warm(gpu=False).server.pid)
    """
    kernel = (kernels.ROOT / "add" / "triton_1_block.py").read_text()
    first, second = grade(kernel, tests=tests), grade(kernel, tests=tests)
    assert first.status == second.status == "solved"
    assert int(first.printed) == int(second.printed)

    dies_judging = """
        import os, threading
        from harness_min import check
        threading.Timer(0.1, os._exit, [1]).start()
        while True: check("add", "add/triton_1_block.py")
    """
    assert grade(dies_judging).cause == "crash"
    wrong = grade("raise ValueError('oops')", tests=tests)
    assert wrong.status == "failed" and "ValueError: oops" in wrong.detail
    assert grade(kernel, tests=tests.replace('"add"', '"absent.py"')).status == "not judged"
