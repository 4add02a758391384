"""How the whole-model benchmark keeps its parts. No figure here is a real one."""

import pytest

pytest.importorskip("transformers")
from benchmarks import whole_model


@pytest.fixture
def asked(monkeypatch):
    """Stand in for the measurements, and list the parts that each run was asked for."""
    runs = []

    def run(parts, setting, prepare, keep):
        runs.append(list(parts))
        for part in parts:
            keep({"part": part, "run": len(runs)})
        return True

    monkeypatch.setattr(whole_model, "run", run)
    monkeypatch.setattr(whole_model.importlib.util, "find_spec", lambda _: True)
    return runs


def test_the_results_change_only_once_every_part_is_measured_again(saved, asked):
    def runs():
        return [row["run"] for row in saved()["whole_model"]["parts"]]

    assert whole_model.main([]) == 0
    whole_model.main(["train"])
    assert runs() == [1, 1, 1]

    whole_model.main([])
    assert asked[-1] == ["decode", "stride"]
    assert runs() == [3, 2, 3]
    assert list(saved()) == ["whole_model"]


def test_a_trial_leaves_the_saved_parts_alone(saved, asked):
    whole_model.main(["train"])
    before = saved()
    whole_model.main(["--layers", "2"])
    assert asked[-1] == list(whole_model.PARTS)
    assert saved() == before
