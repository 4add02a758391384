"""Building CUDA C++ and checking arguments. None of it needs a GPU."""

import struct
import sys
from pathlib import Path

import pytest
import torch

from harness_min import BuildError, LaunchError, cuda
from harness_min.backends import devices, nvrtc
from harness_min.backends.arguments import Geometry, Parameter, pack, parameters
from harness_min.backends.source import Source

needs_nvrtc = pytest.mark.skipif(not nvrtc.version(), reason="NVRTC is not installed")


@needs_nvrtc
def test_error_points_at_the_line_in_the_python_file():
    line = sys._getframe().f_lineno + 4
    with pytest.raises(BuildError, match=rf'test_nvrtc.py:{line}: error: identifier "oops"'):
        cuda.compile("""
        __global__ void broken(float* x) {
          x[0] = oops;
        }""")


@needs_nvrtc
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("constant", ["constexpr int SMEM = 64;", "#define SMEM 64"])
def test_a_constant_named_like_the_assemblers_own_symbol_is_harmless(constant, device):
    body = """(float* x) {
      __shared__ float s[SMEM];
      s[threadIdx.x] = x[threadIdx.x];
      __syncthreads();
      x[threadIdx.x] = s[SMEM - 1 - threadIdx.x];
    }"""
    text = f"{constant}\n__global__ void first{body}\n__global__ void second{body}"
    assert b"\0SMEM\0" not in nvrtc.build(Source(text), "sm_90a").cubin
    for name in ("first", "second"):
        x = torch.arange(64.0, device=device)
        cuda.compile(text)[name][1, 64](x)
        assert x.tolist() == list(range(63, -1, -1))


@needs_nvrtc
def test_half_types_and_tensor_cores_build_from_wheels_alone(monkeypatch, tmp_path):
    monkeypatch.setenv("HARNESS_MIN_CACHE", str(tmp_path))
    wheels = [folder for folder in nvrtc.header_folders() if "nvidia" in folder.parts]
    monkeypatch.setattr(nvrtc, "header_folders", lambda: wheels)
    text = """
    #include <cuda_bf16.h>
    #include <cuda_fp16.h>
    #include <mma.h>
    #include <cstdint>
    using namespace nvcuda::wmma;
    typedef int64_t index;
    extern "C" __global__ void k(const half* __restrict__ a, float* c, index n, nv_bfloat16 b) {
      fragment<matrix_a, 16, 16, 16, half, row_major> fa;
      fragment<matrix_b, 16, 16, 16, half, row_major> fb;
      fragment<accumulator, 16, 16, 16, float> fc;
      fill_fragment(fc, -INFINITY);
      load_matrix_sync(fa, a, 16);
      load_matrix_sync(fb, a, 16);
      mma_sync(fc, fa, fb, fc);
      store_matrix_sync(c, fc, 16, mem_row_major);
    }"""
    build = nvrtc.build(Source(text), "sm_80")
    assert "wmma.mma.sync" in build.ptx
    assert [(p.element, p.name) for p in parameters("k", build.signatures["k"], text)] == [
        ("__half", "a"),
        ("float", "c"),
        ("long long", "n"),
        ("__nv_bfloat16", "b"),
    ]


@needs_nvrtc
def test_cache_is_keyed_by_source_header_options_and_architecture(monkeypatch, tmp_path):
    monkeypatch.setenv("HARNESS_MIN_CACHE", str(tmp_path))
    (header := tmp_path / "value.h").write_text("#define VALUE 111")
    text = '#include "value.h"\n__global__ void k(int* x) { x[0] = VALUE; }'

    def entries_after(text=text, options=(), arch="sm_80"):
        nvrtc.build(Source(text, options, folder=tmp_path), arch)
        return len(list(tmp_path.glob("nvrtc/*")))

    assert [entries_after(), entries_after()] == [1, 1]
    assert entries_after(arch="sm_90") == 2
    assert entries_after(options=("-DA",)) == 3
    assert entries_after(text + " ") == 4
    header.write_text("#define VALUE 222")
    for entry in tmp_path.glob("nvrtc/*"):
        entry.write_text("{")
    assert "222" in nvrtc.build(Source(text, folder=tmp_path), "sm_80").ptx
    assert "222" in nvrtc.build(Source(text, folder=tmp_path), "sm_90").ptx


def test_source_file_mistakes_are_named():
    with pytest.raises(BuildError, match="looks like a file name"):
        cuda.compile("kernel.cu")
    with pytest.raises(BuildError, match="Cannot read"):
        cuda.compile(Path("no such file.cu"))


@pytest.mark.parametrize(
    ("kind", "value", "says"),
    [
        ("float const*", torch.zeros(1).double(), "must be torch.float32"),
        ("int*", torch.zeros(1).long(), "must be torch.int32"),
        ("float4*", torch.zeros(4).half(), "must be torch.float32"),
        ("float*", 1.0, "pass a tensor"),
        ("float", torch.zeros(1), "needs a pointer parameter"),
        ("int", 2.5, "not a whole number"),
        ("int", 2**31, "outside its range"),
        ("unsigned int", -1, "outside its range"),
        ("Settings", 3, "its bytes"),
    ],
)
def test_argument_that_does_not_fit_is_refused(kind, value, says):
    with pytest.raises(LaunchError, match=f"parameter x .*{says}"):
        pack("k", [Parameter(kind, "x")], [value])


def test_numbers_are_packed_as_the_parameters_type():
    kinds = ["float", "double", "long", "bool", "__half", "float"]
    packed = pack("k", [Parameter(kind, "x") for kind in kinds], [2, 2, -2, True, 2, -torch.inf])
    assert b"".join(packed) == struct.pack("<fdq?ef", 2, 2, -2, True, 2, -torch.inf)
    with pytest.raises(LaunchError, match="takes 1 arguments, but 0"):
        pack("k", [Parameter("int", "n")], [])


@pytest.mark.parametrize(
    "items", [4, (0, 32), (1, 2048), (1, (32, 32, 2)), (2.5, 32), ((1, 65536), 1), (1, 1, -1)]
)
def test_launch_shape_that_a_gpu_would_refuse(items):
    with pytest.raises(LaunchError):
        Geometry.of(items)


def test_idlest_gpu_that_nobody_is_timing_on_is_chosen(monkeypatch, tmp_path):
    """Against a stand-in for three GPUs."""
    import filelock

    monkeypatch.delenv("HARNESS_MIN_DEVICE")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "utilization", lambda index: [90, 3, 0][index])
    monkeypatch.setattr(torch.cuda, "device_memory_used", lambda index: [0, 1, 9][index])
    monkeypatch.setattr(devices, "_lock", lambda index: filelock.FileLock(tmp_path / str(index)))
    assert devices.choose().index == 1
    assert [device.index for device in devices.every()] == [0, 1, 2]
    with devices.exclusive(torch.device("cuda", 1)):
        assert devices.choose().index == 2
        assert devices.choose("cuda:1").index == 1
