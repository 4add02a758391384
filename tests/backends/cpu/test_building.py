"""From a source to a program: options, variables, refusals, and machines that lack something."""

import linecache
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

import harness_min
from harness_min import cuda
from harness_min.backends import nvrtc
from harness_min.backends.cpu import toolchain
from harness_min.backends.cpu.wire import Pointer, Request
from harness_min.backends.errors import BuildError, KernelFault, LaunchError, Unsupported
from tests.backends.cpu.cases import library

FILL = "__global__ void fill(float* out) { *out = 7; }"
needs_nvrtc = pytest.mark.skipif(not nvrtc.version(), reason="NVRTC is not installed")


@pytest.fixture
def no_nvrtc(monkeypatch):
    monkeypatch.setattr(nvrtc, "version", lambda: None)


def first(lib, kernel="fill"):
    out = torch.zeros(1)
    lib[kernel][1, 1](out)
    return out.item()


def test_printf_reaches_pythons_stdout(capsys):
    library("basics").printing[2, 4](torch.zeros(4, dtype=torch.int32))
    assert capsys.readouterr().out == "thread 1 says hello 0.5\n" * 2


def test_options_and_local_headers_are_used_and_named(tmp_path, compiler):
    (folder := tmp_path / "我的 kernels").mkdir()
    (folder / "peek.cuh").write_text("\n__device__ float peek(float* p) { return p[AT]; }")
    (main := folder / "main.cu").write_text(
        '#include "peek.cuh"\n__global__ void fill(float* out) { *out = peek(out); }  // 注释'
    )
    for moved in ("here", "there"):  # a cached build must not quote a header that has moved
        folder = folder.rename(tmp_path / f"我的 {moved}")
        linecache.clearcache()
        with pytest.raises(KernelFault, match=r"peek.cuh:2: .* out\[5\].*\n.*return p\[AT\]"):
            first(cuda.compile(folder / main.name, ["-DAT=5", "--use_fast_math"]))


def test_variables_keep_their_values_between_launches():
    lib = cuda.compile("""
    __constant__ float steps[2] = {1, 10};
    __device__ float total = 100;
    __global__ void fill(float* out) { *out = total += steps[0] + steps[1]; }
    template <int N> __global__ void step(float* out) { *out = steps[N]; }
    """)
    assert [first(lib), first(lib)] == [111, 122]
    lib.set_constant("steps", torch.tensor([2.0]))
    assert [first(lib), first(lib, "step<0>")] == [134, 2]
    with pytest.raises(LaunchError, match="holds 8 bytes, but 12"):
        lib.set_constant("steps", torch.zeros(3))
    with pytest.raises(LaunchError, match="no __constant__ variable named stops"):
        lib.set_constant("stops", torch.zeros(1))


def test_launches_that_do_not_fit_the_kernel_are_refused():
    lib, x = library("basics"), torch.zeros(8)
    with pytest.raises(LaunchError, match=r"no kernel named saxpi\. It has: saxpy"):
        lib.saxpi[1, 1](x)
    with pytest.raises(LaunchError, match=r"out is float\*, but the tensor is torch\.float64"):
        lib.saxpy[1, 1](x.double(), x, 1.0, 1)
    with pytest.raises(LaunchError, match="f has 8 bytes, but 3 were given"):
        lib.by_value[1, 1](x, x, b"abc", None, False)
    with pytest.raises(BuildError, match="scale"):
        lib["ops::scale<nonsense>"][1, 1](x, x)


@pytest.mark.parametrize("with_nvrtc", [pytest.param(True, marks=needs_nvrtc), False])
@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            "#include <mma.h>\nusing namespace nvcuda::wmma;\n"
            "__global__ void fill(float* out) { fragment<accumulator, 16, 16, 16, float> c; }",
            r"tensor cores \(<mma.h>\)",
        ),
        ("__global__ void fill(float* out) { *out = __fadd_rz(1, 2); }", "__fadd_rz"),
        ("__global__ void fill(float* out) { *out = *new float(1); }", "operator new"),
        (
            "#include <cooperative_groups.h>\n__global__ void fill(float* out) "
            "{ *out = cooperative_groups::coalesced_threads().size(); }",
            "cooperative_groups::coalesced_threads",
        ),
    ],
    ids=["mma", "intrinsic", "heap", "groups"],
)
def test_what_cannot_run_is_named_at_the_launch(request, compiler, with_nvrtc, source, words):
    if not with_nvrtc:
        request.getfixturevalue("no_nvrtc")
    lib = cuda.compile(source)
    with pytest.raises(Unsupported, match=f"cannot run {words}"):
        first(lib)


@needs_nvrtc
def test_what_only_the_host_compiler_rejects_is_no_build_error():
    lib = cuda.compile(f"#ifdef __GNUC__\n#error not for g++\n#endif\n{FILL}")
    with pytest.raises(Unsupported, match=r"(?s)NVRTC accepts.*not for g\+\+"):
        first(lib)


def test_without_nvrtc_kernels_run_and_typos_are_build_errors(no_nvrtc, tmp_path, compiler):
    assert first(cuda.compile(f"#include <cuda_runtime.h>\n#include <cuda_bf16.h>\n{FILL}")) == 7
    (typo := tmp_path / "typo.cu").write_text("\n\n__global__ void fill(float* out) { *ou = 7; }")
    with pytest.raises(BuildError, match=r"typo\.cu:3.*'ou'"):
        cuda.compile(typo)


def test_without_nvrtc_too_much_static_shared_memory_is_still_refused(no_nvrtc):
    lib = cuda.compile("__global__ void fill(float*) { __shared__ float s[16384]; s[0] = 1; }")
    with pytest.raises(BuildError, match="65536 bytes"):
        first(lib)


@pytest.mark.parametrize("setting", [{"PATH": "", "CXX": ""}, {"CXX": "no-such-compiler"}])
def test_without_a_compiler_the_launch_says_what_to_install(monkeypatch, no_nvrtc, setting):
    for name, value in setting.items():
        monkeypatch.setenv(name, value)
    lib = cuda.compile(FILL)
    with pytest.raises(Unsupported, match=r"apt install g\+\+"):
        first(lib)


def test_a_build_is_reused_and_a_damaged_one_is_redone(monkeypatch):
    source = cuda.compile(FILL)._source
    program = Path(toolchain.build(source).program)
    with monkeypatch.context() as patch:
        patch.setattr(toolchain.Compiler, "run", None)
        assert first(cuda.compile(FILL)) == 7
    program.with_suffix(".json").write_text("{")
    assert first(cuda.compile(FILL)) == 7


def test_an_endless_kernel_does_not_outlive_python():
    lib = cuda.compile("__global__ void fill(float* out) { for (;;) *out += 1; }")
    program = toolchain.build(lib._source).program
    script = "import sys, struct, os, subprocess as s; p = s.Popen([sys.argv[1]], stdin=s.PIPE)\n"
    script += "p.stdin.write(struct.pack('2Q', os.getpid(), 0) + bytes.fromhex(sys.argv[2]))\n"
    script += "p.stdin.close(); print(p.pid, flush=True); sys.stdin.read()"
    out, shape = torch.zeros(1), cuda.Geometry.of((1, 1))
    request = b"".join(
        Request("fill", shape, [], [bytes(8)], [out], [Pointer("out", out, 0)]).encode(
            0, False, False
        )
    )
    command = [sys.executable, "-S", "-c", script, program, request.hex()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as python:
        kernel = psutil.Process(int(python.stdout.readline()))
        time.sleep(0.2)
        assert running(kernel)
    deadline = time.monotonic() + 30
    while running(kernel) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not running(kernel)


def running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_judge_reports_a_finding_as_the_candidates_failure(tmp_path):
    folder = Path(harness_min.__file__).parent / "kernels" / "add"
    right = folder / "cuda_1_scalar.py"
    (wrong := tmp_path / "wrong.py").write_text(right.read_text().replace("i < n", "i <= n"))
    assert harness_min.check(folder / "model.py", right).status == "pass"
    verdict = harness_min.check(folder / "model.py", wrong)
    assert (verdict.status, verdict.reason) == ("fail", "out_of_bounds")
    assert "wrong.py:" in verdict.message
