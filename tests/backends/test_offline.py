"""Builds for GPUs that are not there."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from harness_min import kernels
from harness_min.backends import nvrtc
from harness_min.languages.builds import TARGETS
from harness_min.profile.offline import build

needs_nvrtc = pytest.mark.skipif(nvrtc.version() is None, reason="NVRTC is not installed")
TRITON_ADD = """
import torch, triton, triton.language as tl

{decorator}
@triton.jit
def add(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(x_ptr + i, i < n) + tl.load(y_ptr + i, i < n)
    tl.store(out_ptr + i, {value}, i < n)

class ModelNew(torch.nn.Module):
    def forward(self, x, y):
        assert x.is_cuda
        out = torch.empty(len(x), device="cuda")
        for _ in range(2):
            add[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)]({arguments})
        {after}
        return out
"""
CUDA = '''
import torch
from harness_min import cuda

lib = cuda.compile("""
__constant__ float weight[1];
template <int N> __global__ void local(const int* at, float* out) {
    __shared__ float tile[64];
    float values[N];
    for (int i = 0; i < N; ++i) values[i] = out[i];
    tile[threadIdx.x] = values[at[0]];
    __syncthreads();
    out[threadIdx.x] = tile[63 - threadIdx.x] * weight[0];
}
__global__ void unused(float* out) { out[0] = 1; }
""")

class ModelNew(torch.nn.Module):
    def forward(self, x, y):
        lib.set_constant("weight", y[:1])
        lib["local<100>"][1, 64, SHARED](x.int(), y)
        return y
'''


@pytest.fixture
def write(tmp_path):
    def write(text):
        (path := tmp_path / "candidate.py").write_text(text)
        return path

    return write


@pytest.fixture
def triton_add(write):
    def make(decorator="", value="total", arguments="x, y, out, len(x), 1024", after=""):
        return write(
            TRITON_ADD.format(decorator=decorator, value=value, arguments=arguments, after=after)
        )

    return make


def test_a_triton_kernel_builds_once_for_each_target(triton_add):
    report = build("add", triton_add())
    assert (report.status, report.overrides, report.needed_values) == ("pass", {}, False), report
    ampere, hopper, amd = report.builds
    assert ".target sm_80" in ampere.assembly and ".target sm_90" in hopper.assembly
    assert "gfx942" in amd.assembly and "s_endpgm" in amd.assembly
    for entry in report.builds:
        assert 4 < entry.registers < 64 and entry.spill_bytes == entry.shared_bytes == 0
        assert "BLOCK=1024" in entry.launch and ".loc\t" not in entry.assembly
    assert "compiled, not run" in repr(report) and "ld.global" not in repr(report)
    assert "ld.global" in report.text(assembly=True)


def test_the_launch_decides_the_specialisation(triton_add):
    def on_hopper(candidate, **overrides):
        (entry,) = build("add", candidate, targets="sm_90", overrides=overrides).builds
        return entry.signature["x_ptr"], entry.signature["n"], "ld.global.v4" in entry.assembly

    assert on_hopper(triton_add(), n=2**40) == ("*fp32:16", "i64:16", True)  # nothing is allocated
    assert on_hopper(triton_add(), n=1001) == ("*fp32:16", "i32", False)
    shifted = triton_add(arguments="x[1:], y, out, len(x), 1024")
    assert on_hopper(shifted)[0] == "*fp32"


def test_every_configuration_is_built_and_one_that_builds_is_enough(triton_add):
    tuned = "@triton.autotune([triton.Config({'BLOCK': b}) for b in (1000, 1024)], key=[])"
    report = build("add", triton_add(tuned, arguments="x, y, out, len(x)"), targets=["sm_90"])
    bad, good = report.builds
    assert report.status == "pass" and good.registers and "power of 2" in bad.error
    assert "BLOCK=1000" in bad.launch and "does not build" in repr(report)


def test_a_kernel_may_build_for_one_target_and_not_another(triton_add):
    report = build("add", triton_add(value="total.to(tl.float8e4nv).to(tl.float32)"))
    assert (report.reason, report.message) == ("build_failed", "add does not build for sm_80.")
    assert "fp8e4nv" in report.builds[0].error and not report.builds[1].error


def test_an_error_that_only_mentions_meta_is_no_call_for_values(triton_add):
    report = build("add", triton_add(after="raise KeyError('meta')"), targets=["sm_90"])
    assert report.reason == "exception" and not report.needed_values


def test_a_launch_through_the_result_of_warmup_is_built(triton_add):
    again = "add.warmup(x, y, out, len(x), 64, grid=(1,))[(1, 1, 1)](x, y, out, len(x), 64)"
    report = build("add", triton_add(after=again), targets=["sm_90"])
    assert report.status == "pass" and not report.needed_values, report
    assert "BLOCK=64" in report.builds[1].launch


def test_the_kernels_of_a_backward_pass_are_built():
    (rung, *_) = kernels.ladder("swiglu_training")
    report = build("swiglu_training", rung, targets=["sm_90"])
    assert report.status == "pass" and not report.needed_values, report
    assert any("backward" in entry.kernel for entry in report.builds), report


def test_gluon_builds_and_its_host_code_is_told_of_the_target(write):
    text = (Path(__file__).parents[1] / "languages" / "gluon_add.py").read_text()
    asks = "        assert torch.cuda.get_device_capability() == (10, 0)\n        return out"
    path = write(text.replace("        return out", asks))
    report = build("add", path, targets=["sm_100", "sm_120"])
    assert report.status == "pass" and {b.language for b in report.builds} == {"gluon"}, report
    assert [".target sm_100a" in b.assembly for b in report.builds] == [True, False]


@needs_nvrtc
def test_cuda_may_use_what_only_blackwell_has(write):
    fence = 'asm volatile("tcgen05.fence::before_thread_sync;"); __syncthreads();'
    path = write(CUDA.replace("SHARED", "0").replace("__syncthreads();", fence))
    report = build("add", path, targets=["sm_100", "sm_120"])
    assert report.message == "local<100> does not build for sm_120." and report.builds[0].fits


def test_host_code_that_needs_values_gets_them_at_the_small_size(triton_add):
    report = build("add", triton_add(after="assert (out == x + y).all().item()"), targets=["sm_90"])
    assert report.status == "pass" and len(report.builds) == 1, report
    assert report.needed_values and report.overrides == {"n": 2**13}
    assert "emulated on the CPU" in repr(report)


@needs_nvrtc
def test_a_cuda_template_shows_its_stack_and_both_kinds_of_shared_memory(write):
    report = build("add", write(CUDA.replace("SHARED", "1024")))
    assert report.status == "pass" and [b.target for b in report.builds] == ["sm_80", "sm_90"]
    for entry in report.builds:
        assert (entry.spill_bytes, entry.shared_bytes) == (400, 256 + 1024)
        assert entry.assembly.count(".entry") == 1 and "ld.local" in entry.assembly


@needs_nvrtc
def test_too_much_shared_memory_for_one_target_fails(write):
    report = build("add", write(CUDA.replace("SHARED", "200_000")))
    assert report.reason == "bad_launch" and "sm_80" in report.message
    assert [entry.fits for entry in report.builds] == [False, True]


@needs_nvrtc
def test_cuda_cannot_be_built_for_amd():
    report = build("add", "add/cuda_1_scalar.py", targets=["gfx942"])
    assert report.status == "unknown" and "NVIDIA targets only" in report.message


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return x + y", "no_kernel"),
        ("raise ValueError('mine')", "exception"),
        ("__import__('os')._exit(3)", "crash"),
        ("__import__('time').sleep(600)", "timeout"),
    ],
)
def test_a_candidate_that_launches_nothing_gets_a_reason(write, body, reason):
    path = write(f"class ModelNew:\n    def __call__(self, x, y):\n        {body}\n")
    assert build("add", path, timeout=1 if reason == "timeout" else 300).reason == reason


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"targets": ["sm_99"]}, "sm_120, sm_121, gfx942"),
        ({"targets": []}, "sm_120, sm_121, gfx942"),
        ({"timeout": 0}, "positive"),
        ({"overrides": {"m": 1}}, "no module-level m"),
        ({"candidate": "missing.py"}, "Cannot read"),
        ({"candidate": print}, "two files"),
    ],
)
def test_bad_arguments_are_usage_errors(options, words):
    report = build(**{"problem": "add", "candidate": "add/triton_1_block.py"} | options)
    assert (report.reason, report.exit_code) == ("usage", 2) and words in report.message


def test_the_command_prints_one_json_object():
    words = ["build", "add", "add/triton_1_block.py", "--target", "gfx942", "--set", "n=64"]
    done = subprocess.run(
        [sys.executable, "-m", "harness_min", *words, "--json"], capture_output=True, check=True
    )
    data = json.loads(done.stdout)
    assert (data["status"], data["label"]) == ("pass", "compiled, not run")
    assert data["overrides"] == {"n": 64} and "s_endpgm" in data["builds"][0]["assembly"]


@pytest.mark.gpu
def test_the_figures_are_those_of_the_kernel_that_a_gpu_loads():
    code = f"""
import json, runpy, torch
kernel = runpy.run_path({str(kernels.ROOT / "softmax/triton_1_row.py")!r})["softmax_row"]
x = torch.zeros(1, 8192, dtype=torch.bfloat16, device="cuda")
real = kernel[(1,)](x, x, 8192, BLOCK=8192, num_warps=8)
figures = [real.n_regs, real.n_spills * 4, real.metadata.shared]
print(json.dumps(["sm_%d%d" % torch.cuda.get_device_capability(), figures]))
"""
    target, figures = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    if target not in TARGETS:
        pytest.skip(f"{target} is no offline target")
    (entry,) = build("softmax", "softmax/triton_1_row.py", targets=[target]).builds
    assert [entry.registers, entry.spill_bytes, entry.shared_bytes] == figures
