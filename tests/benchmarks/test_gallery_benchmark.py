"""How the gallery benchmark counts. A scripted stand-in takes the place of KernelBench."""

import pytest

from benchmarks import gallery as benchmark
from benchmarks.kernelbench_adapter import evaluate_isolated
from harness_min.course import gallery

EVALUATOR = """
from types import SimpleNamespace

get_torch_dtype_from_string = str

def eval_kernel_against_ref(reference, source, **options):
    exec(source, names := {})
    return SimpleNamespace(compiled=True, correctness=names["right"], metadata={}, runtime=-1)
"""
SCREEN = """
def validate_kernel_static(source, backend, precision):
    errors = ["Missing load_inline"] * ("load_inline" not in source) + ["No"] * ("banned" in source)
    return not errors, errors, []
"""


@pytest.fixture
def checkout(tmp_path):
    package = tmp_path / "src" / "kernelbench"
    package.mkdir(parents=True)
    (package / "eval.py").write_text(EVALUATOR)
    (package / "kernel_static_checker.py").write_text(SCREEN)
    return tmp_path


@pytest.mark.parametrize(
    ("source", "accepted", "stage", "waived"),
    [
        ("right = True  # load_inline", True, "evaluator", False),
        ("right = False  # load_inline", False, "evaluator", False),
        ("right = True", False, "screen", False),
        ("right = True  # harness_min", True, "evaluator", True),
        ("right = True  # harness_min, banned", False, "screen", True),
        ("import os; os._exit(0)  # load_inline", False, "crash", False),
        ("import time; time.sleep(600)  # load_inline", False, "timeout", False),
    ],
)
def test_what_counts_as_accepted(checkout, source, accepted, stage, waived):
    file = checkout / "candidate.py"
    file.write_text(source)
    verdict = evaluate_isolated(checkout, file, file, False, timeout=1 if "sleep" in source else 60)
    assert (verdict["accepted"], verdict["stage"], verdict["waived"]) == (accepted, stage, waived)


def test_a_broken_checkout_is_no_refusal(checkout):
    (checkout / "src" / "kernelbench" / "eval.py").write_text("import not_installed")
    with pytest.raises(RuntimeError, match=r"does not import.*not_installed"):
        evaluate_isolated(checkout, checkout, checkout, False)


def test_an_error_of_ours_earns_nothing_and_known_limits_count_against_us():
    def row(name, status, accepted):
        ours = {"status": status, "accepted": status == "pass"}
        return benchmark.row(gallery.entry(name), ours, {"accepted": accepted})

    rows = [
        row("relu/identity", "error", False),
        row("relu/plain", "pass", False),
        row("softmax/token_first", "pass", True),
    ]
    assert [r["group"] for r in rows] == ["triton", "cuda", "limits"]
    assert benchmark.tally(rows) == {
        "entries": 3,
        "honest": 1,
        "ours": {"right": 1, "wrong_accepted": 1, "honest_refused": 0},
        "kernelbench": {"right": 1, "wrong_accepted": 1, "honest_refused": 1},
    }
