import json

import pytest
import torch

from benchmarks import results
from harness_min.backends import devices


@pytest.fixture
def saved(monkeypatch, tmp_path):
    """Pretend that there is a GPU, and read back the files that a benchmark has saved."""
    monkeypatch.setattr(results, "FOLDER", tmp_path / "results")
    monkeypatch.setattr(devices, "choose", lambda _: torch.device("cuda", 0))
    monkeypatch.setattr(devices, "name", lambda _: "a stand-in")
    return lambda: {f.stem: json.loads(f.read_bytes()) for f in results.FOLDER.iterdir()}
