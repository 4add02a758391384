"""How the library's benchmark keeps its books. The GPU and its times are scripted stand-ins."""

import contextlib
import json

import pytest
import torch

from benchmarks import library, results
from harness_min import Verdict
from harness_min.backends import devices
from harness_min.judge.request import display_name
from harness_min.judge.sides import blaming
from harness_min.judge.verdict import Refusal, Timed
from harness_min.tuning import race

RUNGS = ["cuda_1_scalar", "cuda_2_pair", "cuda_3_vector"]


@pytest.fixture
def broken(monkeypatch, tmp_path):
    """Maps a side's name to the reason for which it is refused, in the judge's own words."""
    reasons = {}

    def bench(problem, candidate, against=(), torch_compile=False, **options):
        roles = {display_name(candidate): "candidate"} | {display_name(r): "rival" for r in against}
        roles |= {"eager": "reference"} | ({"torch.compile": "compiled"} if torch_compile else {})
        ms = {"candidate": 1.0, "rival": 1.0, "reference": 4.0, "compiled": 2.0}
        sides = [Timed(n, r, ms[r], (0.9, 4.1), 4 / ms[r], (1, 5), 12) for n, r in roles.items()]
        try:
            for side in sides:
                with blaming(side):
                    if side.name in reasons:
                        raise Refusal(reasons[side.name], "Scripted (on purpose). Twice.")
        except Refusal as refusal:
            return Verdict("bench", refusal.reason, str(refusal), problem, culprit=refusal.culprit)
        return Verdict("bench", "ok", "", problem, sides=sides)

    monkeypatch.setattr(race, "bench", bench)
    monkeypatch.setattr(library, "copy_bandwidth", lambda device: 2000.0)
    monkeypatch.setattr(devices, "choose", lambda wanted: torch.device("cpu"))
    monkeypatch.setattr(devices, "exclusive", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(results, "FOLDER", tmp_path)
    return reasons


def stored():
    return json.loads((results.FOLDER / "library.json").read_text())["operators"]


def test_rates_follow_from_the_time_and_the_declared_work(broken):
    assert library.main(["relu", "--torch-compile", "--set", "n=250000000"]) == 0
    [entry] = stored()
    assert (entry["shape"], entry["dtype"]) == ({"n": 250_000_000}, "bfloat16")
    assert list(entry["rungs"]) == RUNGS
    wanted = {"gbs": 1000, "tflops": 0.25, "copy_share": 0.5, "vs_eager": 4, "vs_compiled": 2}
    assert {name: entry["rungs"][RUNGS[1]][name] for name in wanted} == wanted
    assert (entry["eager"]["ms"], entry["compiled"]["ms"]) == (4, 2)


@pytest.mark.parametrize("bad", [RUNGS[:1], RUNGS[1:], RUNGS])
@pytest.mark.parametrize(("reason", "status"), [("race", "fail"), ("unsupported", "unknown")])
def test_a_refused_rung_is_recorded_and_the_others_are_timed(broken, bad, reason, status):
    broken.update({f"relu/{rung}.py": reason for rung in bad})
    assert library.main(["relu"]) == (status == "fail")
    rungs = stored()[0]["rungs"]
    refused = {"status": status, "reason": reason, "message": "Scripted (on purpose). Twice."}
    assert [name for name, row in rungs.items() if row == refused] == bad
    assert all(rungs[name]["ms"] == 1 for name in RUNGS if name not in bad)


@pytest.mark.parametrize("reason", ["exception", "out_of_memory"])
def test_rungs_are_timed_though_torch_compile_fails(broken, reason):
    broken["torch.compile"] = reason
    assert library.main(["relu", "--torch-compile"]) == 0
    [entry] = stored()
    assert "Scripted" in entry["compiled"]["message"]
    assert [(row["ms"], row["vs_compiled"]) for row in entry["rungs"].values()] == [(1, None)] * 3


def test_a_run_replaces_only_its_own_operator_and_shape(broken):
    library.main(["relu", "gelu"])
    library.main(["relu", "--set", "n=8"])
    library.main(["relu", "--torch-compile"])
    seen = [(e["operator"], e["shape"]["n"], bool(e["compiled"])) for e in stored()]
    assert seen == [("gelu", 2**28, False), ("relu", 8, False), ("relu", 2**28, True)]


def test_the_published_run_adds_baselines_and_times_top_rungs_at_other_shapes(
    broken, monkeypatch, tmp_path
):
    (tmp_path / "softmax").mkdir()
    (tmp_path / "softmax" / "vendor.py").touch()
    monkeypatch.setattr(library, "BASELINES", tmp_path)
    assert library.main(["softmax", "--published"]) == 0
    own, other = stored()
    assert (own["overrides"], [other["overrides"]]) == ({}, library.OTHER_SHAPES["softmax"])
    assert len(own["rungs"]) > 2 and list(other["rungs"])[-1] == list(own["rungs"])[-1]
    assert [name.partition("_")[0] for name in other["rungs"]] == ["cuda", "triton"]
    assert other["baselines"]["vendor"]["ms"] == 1 and other["compiled"]["ms"] == 2


def test_every_other_shape_fits_its_problem():
    for operator, shapes in library.OTHER_SHAPES.items():
        for shape in shapes:
            assert library.Problem(operator, shape).sizes() != library.Problem(operator).sizes()


@pytest.mark.parametrize(
    ("arguments", "content", "words"),
    [
        (["relu"], '{"gpu": "another GPU", "operators": []}', "is from another GPU"),
        (["relu"], '{"gpu', "cannot be read"),
        (["relu", "--published", "--set", "n=8"], "", "its own sizes"),
        (["relu", "rellu"], "", "no 'rellu'"),
        (["relu", "--set", "rows=3"], "", "no module-level rows"),
    ],
)
def test_a_refused_run_leaves_the_file_alone(broken, capsys, arguments, content, words):
    (file := results.FOLDER / "library.json").write_text(content)
    with pytest.raises(SystemExit):
        library.main(arguments)
    assert words in capsys.readouterr().err and file.read_text() == content
    assert library.main(["gelu", "--replace"]) == 0 and len(stored()) == 1
