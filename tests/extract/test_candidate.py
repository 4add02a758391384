"""Inductor's modules for a GPU, of both versions, become candidates that run without Inductor."""

import inspect
import runpy
from dataclasses import replace
from pathlib import Path

import pytest

import harness_min
from harness_min import loop
from harness_min.extract import candidate, definitions, wrapper
from harness_min.extract.capture import Capture, CapturedLaunch
from harness_min.extract.run import RECORDED

HERE = Path(__file__).parent / "recorded"
MODULES = {
    "2.11": RECORDED / "biased_softmax" / "output_code.py",
    "2.16": HERE / "output_code_torch_2_16.txt",  # generated for a GPU's tensors, and never run
}


def capture(version):
    text = MODULES[version].read_text()
    (name,) = wrapper.kernels(text)
    launch = CapturedLaunch(name, [16384, 1, 1], list("abcde"), {"XBLOCK": 1, "R0_BLOCK": 512})
    return Capture(text, "", [launch], ["scores", "bias"], ["scores", "bias"], "outputs[0]")


@pytest.mark.parametrize("version", MODULES)
def test_the_call_keeps_nothing_of_inductors_runtime(version):
    text = candidate.write(capture(version), "")
    assert "16384, 8192, XBLOCK=1, R0_BLOCK=512)" in text and "[16384,](" in text
    for word in ("_inductor", "cuda", "stream", "triton_heuristics", ".run("):
        assert word not in text


def test_the_candidate_builds_with_this_versions_helpers(tmp_path):
    pytest.importorskip("triton")
    from torch._inductor.runtime import triton_helpers

    newer = hasattr(triton_helpers, "online_softmax_reduce_scalar_combine")
    seen = replace(capture("2.16" if newer else "2.11"), helpers=inspect.getsource(triton_helpers))
    (file := tmp_path / "candidate.py").write_text(candidate.write(seen, ""))
    built = harness_min.build(RECORDED / "biased_softmax.py", file, targets="sm_90")
    assert built.status == "pass", built


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda c: replace(c, launches=c.launches * 2), "from a loop"),
        (lambda c: replace(c, launches=[]), "from a loop or a branch"),
        (lambda c: replace(c, arguments=["scores", None]), "no tensor of the inputs"),
        (
            lambda c: replace(
                c, wrapper=c.wrapper.replace("16384, 8192, stream", "u0, 8192, stream")
            ),
            "depends on",
        ),
    ],
)
def test_a_call_that_is_no_straight_line_is_refused(change, why):
    with pytest.raises(wrapper.NotPortable, match=why):
        candidate.write(change(capture("2.11")), "")


def test_a_name_of_the_problems_is_not_silently_replaced():
    seen = replace(capture("2.11"), arguments=["scores", "self.bias"])
    with pytest.raises(wrapper.NotPortable, match="define call"):
        candidate.write(seen, "def call(): pass\nclass Model:\n    made = call()")


def test_only_what_a_name_needs_is_taken(tmp_path):
    source = "import os, math\nx = 1\ny = 2\nz = 0\nz += y\ndef f(x):\n    return math.sqrt(x + z)"
    (file := tmp_path / "f.py").write_text(
        definitions.joined(source, definitions.needed(source, ["f"]))
    )
    names = runpy.run_path(str(file))
    assert names["f"](7) == 3 and not {"os", "x"} & set(names)


@pytest.mark.parametrize(("name", "kernels"), [("block", 3), ("fused_product", 1)])
def test_what_a_gpu_extracted_starts_a_workspace_on_a_cpu(tmp_path, name, kernels):
    pytest.importorskip("triton")
    folder = HERE / name
    workspace = loop.init(tmp_path / "work", folder / "model.py", start=folder / "candidate.py")
    verdict = harness_min.check(workspace.root / "solution" / "model.py", workspace.candidate)
    assert verdict.passed and len(verdict.kernels) == kernels, verdict
