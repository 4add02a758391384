"""Right and wrong Triton candidates get, on the CPU, the verdicts that a GPU gives them."""

from dataclasses import dataclass, field
from pathlib import Path

import pytest

from harness_min import check

CORPUS = Path(__file__).parent / "corpus"
BF16 = {"torch.float32": "torch.bfloat16"}
TF32 = {"DTYPE =": 'precision = "tf32"\nDTYPE ='}
DOT, STORE = "tl.dot(a, b)", "y, mask=offsets < n"
WARMED = {
    "matmul[(": "matmul.warmup(a, b, c, M, N, K, 64, grid=(1,))[(",
    "64))](a, b, c, M, N, K, BLOCK=64)": "64), 1)](a, b, c, M, N, K, 64)",
}
BY_ADDRESS = {
    "](a, b, c,": '](a, b, torch.tensor([c.data_ptr()], device="cuda"),',
    "tl.store(c_ptr": "tl.store(tl.load(c_ptr).to(a_ptr.dtype)",
}


@dataclass
class Entry:
    """A file of the corpus and its problem, each with some text replaced."""

    base: str
    reason: str
    candidate: dict = field(default_factory=dict)
    problem: dict = field(default_factory=dict)

    def judge(self, folder, device):
        paths = []
        for name, edits in ((f"{self.base}_model", self.problem), (self.base, self.candidate)):
            text = (CORPUS / f"{name}.py").read_text()
            for old, new in edits.items():
                assert old in text
                text = text.replace(old, new)
            paths.append(folder / f"{name}.py")
            paths[-1].write_text(text)
        return check(*paths, device=device, seed=1, as_declared=True)


ENTRIES = {
    "tf32 where fp32 is asked for": Entry("matmul", "low_precision"),
    "tf32 where it is allowed": Entry("matmul", "ok", problem=TF32),
    "ieee product": Entry("matmul", "ok", {DOT: 'tl.dot(a, b, input_precision="ieee")'}),
    "bf16 product": Entry("matmul", "ok", problem=BF16),
    "bf16 product, last step left out": Entry("matmul", "wrong_values", {"0, K,": "0, 96,"}, BF16),
    "tile of 48": Entry("matmul", "build_failed", {"BLOCK=64": "BLOCK=48"}),
    "too many warps": Entry("matmul", "bad_launch", {"BLOCK=64": "BLOCK=64, num_warps=64"}, BF16),
    "autotuned, persistent, libdevice": Entry("gelu", "ok"),
    "bf16 gelu": Entry("gelu", "ok", problem=BF16),
    "bf16 inside an fp32 problem": Entry(
        "gelu", "low_precision", {STORE: "y.to(tl.bfloat16), mask=offsets < n"}
    ),
    "unmasked store": Entry("gelu", "out_of_bounds", {STORE: "y"}),
    "mask one short": Entry("gelu", "unwritten_output", {STORE: "y, mask=offsets < n - 1"}),
    "in place under autotune": Entry(
        "gelu", "wrong_values", {"(x, out, x": "(out.copy_(x), out, x"}
    ),
    "launched through the result of warmup": Entry("matmul", "ok", WARMED, BF16),
    "output reached through its address": Entry("matmul", "ok", BY_ADDRESS, BF16),
    "Python's power operator": Entry("gelu", "build_failed", {"x * x * x": "x**3"}),
}


@pytest.mark.parametrize("name", ENTRIES)
def test_the_verdict_on_the_cpu(name, tmp_path):
    verdict = ENTRIES[name].judge(tmp_path, "cpu")
    assert verdict.reason == ENTRIES[name].reason, verdict


@pytest.mark.gpu
@pytest.mark.parametrize("name", ENTRIES)
def test_a_gpu_gives_the_same_verdict(name, tmp_path):
    cpu, gpu = (ENTRIES[name].judge(tmp_path, device) for device in ("cpu", "cuda"))
    assert gpu.reason == cpu.reason == ENTRIES[name].reason, f"{cpu}\n{gpu}"


@pytest.mark.parametrize("wrong", [256, 512])
def test_one_wrong_configuration_fails_whichever_would_be_fastest(wrong, tmp_path):
    entry = Entry("gelu", "wrong_values", {"0.5 * x": f"(0.4 if BLOCK == {wrong} else 0.5) * x"})
    verdict = entry.judge(tmp_path, "cpu")
    assert verdict.reason == entry.reason, verdict
    assert "computes different values with {'BLOCK'" in verdict.log


def test_a_stray_load_fails_although_a_gpu_would_hide_it(tmp_path):
    entry = Entry("gelu", "out_of_bounds", {"x_ptr + offsets, mask=offsets < n": "x_ptr + offsets"})
    verdict = entry.judge(tmp_path, "cpu")
    assert verdict.reason == entry.reason
    assert "x_ptr[3001]" in verdict.message and "gelu.py:12: x = tl.load(" in verdict.message


def test_a_race_fails_although_programs_take_turns_here(tmp_path):
    entry = Entry("matmul", "race", {"c_ptr + rows * N": "c_ptr + rows % 64 * N"}, BF16)
    verdict = entry.judge(tmp_path, "cpu")
    assert verdict.reason == entry.reason and "c_ptr[0]" in verdict.message, verdict


def test_an_output_left_in_host_memory_fails(tmp_path):
    verdict = Entry("matmul", "bad_launch", {', device="cuda"': ""}).judge(tmp_path, "cpu")
    assert verdict.reason == "bad_launch" and "c_ptr is in host memory" in verdict.message


def test_inline_assembly_is_unknown_and_not_a_failure(tmp_path):
    assembly = 'tl.inline_asm_elementwise("mov.f32 $0, $1;", "=f,f", [y], tl.float32, True, 1)'
    entry = Entry("gelu", "unsupported", {STORE: f"{assembly}, mask=offsets < n"})
    verdict = entry.judge(tmp_path, "cpu")
    assert (verdict.status, verdict.reason) == ("unknown", entry.reason)
    assert "Inline assembly" in verdict.message and "gelu.py:14" in verdict.message
