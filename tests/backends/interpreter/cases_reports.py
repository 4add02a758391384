"""What only the CPU does: name stray accesses, admit its limits, and try every configuration."""

import contextlib
import io
import linecache
import re
import warnings
from unittest import mock

import torch
import triton
import triton.language as tl
import triton.testing
from cases_language import big_tiles
from scenarios import raises
from triton.language.extra import libdevice
from triton.runtime.errors import OutOfResources
from triton.tools.tensor_descriptor import TensorDescriptor

from harness_min import KernelFault, LaunchError, Unsupported
from harness_min.backends.interpreter import known_answers, numbers
from harness_min.backends.tensors import carve


@triton.jit
def fetch(x_ptr, offsets):
    return tl.load(x_ptr + offsets)


@triton.jit
def copy(x_ptr, out_ptr, shift, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + offsets, fetch(x_ptr, offsets + shift))


def case_a_stray_load_names_the_tensor_lanes_program_and_lines():
    try:
        copy[(2,)](torch.zeros(13), torch.zeros(16), 0, BLOCK=8)
    except KernelFault as fault:
        reason, text = fault.reason, str(fault)
    assert reason == "out_of_bounds"
    assert "load at x_ptr[13] to [15], in 3 of 8 lanes (5 to 7)" in text, text
    assert "storage is [0] to [12]" in text and "program (1, 0, 0)" in text and "BLOCK=8" in text
    call, load = (int(n) for n in re.findall(r"cases_reports\.py:(\d+): ", text))
    assert "tl.store(" in linecache.getline(__file__, call)
    assert "tl.load(" in linecache.getline(__file__, load)


def case_a_stray_store_changes_nothing_even_in_a_neighbouring_argument():
    both = torch.arange(16.0).numpy()
    out, x = torch.from_numpy(both[:6]), torch.from_numpy(both[6:])
    with raises(KernelFault, r"store at out_ptr\[6\] to \[7\]"):
        copy[(1,)](x, out, 0, BLOCK=8)
    assert both.tolist() == list(range(16))


def case_a_compiled_kernel_keeps_its_constants():
    x = torch.arange(1.0, 17.0)
    built = copy.warmup(x, x, 0, BLOCK=4, grid=(1,))
    for constants in ([], [8]):
        built[(1, 1, 1)](x, out := torch.zeros(16), 0, *constants)
        assert out.count_nonzero() == 4
    with raises(LaunchError, "takes 4 arguments, and got 2"):
        built[(1, 1, 1)](x, out)


def case_the_bounds_are_the_storage_of_a_view():
    x, out = torch.arange(12.0), torch.zeros(8)
    copy[(1,)](x[4:6], out, -4, BLOCK=8)
    assert out.tolist() == list(range(8))
    with raises(KernelFault, r"x_ptr\[-5\], in 1 of 8 lanes \(0\).*\[-4\] to \[7\]"):
        copy[(1,)](x[4:6], out, -5, BLOCK=8)


@triton.jit
def stray(x_ptr, n, HOW: tl.constexpr):
    tile = x_ptr + tl.arange(0, 2)[:, None] * 4 + tl.arange(0, 4)[None, :]
    if HOW == "add":
        tl.atomic_add(tile, 1)
    elif HOW == "cas":
        tl.atomic_cas(x_ptr + n, 0, 1)
    elif HOW == "crooked":
        tl.load((x_ptr.to(tl.pointer_type(tl.int8)) + 2).to(tl.pointer_type(tl.int32)))
    else:
        tl.load(n.to(tl.int64).to(tl.pointer_type(tl.int32)))


def case_stray_atomics_and_made_up_pointers():
    x = torch.zeros(6, dtype=torch.int32)
    for dtype in (torch.int32, torch.bfloat16):
        with raises(KernelFault, r"atomic at x_ptr\[6\] to \[7\].*\(\(1, 2\) to \(1, 3\)\)"):
            stray[(1,)](x.to(dtype), 6, "add")
    with raises(KernelFault, r"atomic at x_ptr\[6\], in its one lane"):
        stray[(1,)](x, 6, "cas")
    with raises(KernelFault, "no multiple of 4"):
        stray[(1,)](x, 6, "crooked")
    with raises(KernelFault, "to no tensor"):
        stray[(1,)](x, 6, "made up")


@triton.jit
def read_tile(source, column):
    source.load([0, column])


def case_a_descriptor_cannot_claim_more_than_its_tensor():
    x = torch.zeros(4, 8)
    with raises(KernelFault, r"load at source\[32\]"):
        read_tile[(1,)](TensorDescriptor(x, [8, 8], [8, 1], [8, 8]), 0)
    with raises(KernelFault, "16-byte aligned"):
        read_tile[(1,)](TensorDescriptor.from_tensor(x, [4, 8]), 2)


@triton.jit
def gpu_only(x_ptr, WHAT: tl.constexpr):
    x = tl.load(x_ptr)
    if WHAT == "Inline assembly":
        tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)
    elif WHAT == "map_elementwise":
        tl.map_elementwise(tl.sigmoid, x + tl.zeros((4,), tl.float32))
    else:
        libdevice.j0(x)


def case_what_needs_a_gpu_is_named():
    for what in ("Inline assembly", "map_elementwise", "__nv_j0f"):
        with raises(Unsupported, rf"^[^\n]*{what}.*cases_reports.py:\d+"):
            gpu_only[(1,)](torch.zeros(1), what)
    with raises(Unsupported, "do_bench"):
        triton.testing.do_bench(lambda: None)
    benchmarker = triton.runtime.driver.active.get_benchmarker()  # as libraries do on import
    with raises(Unsupported, "do_bench"):
        benchmarker(lambda: None)


@triton.jit(debug=True)
def chatty(x_ptr):
    x = tl.load(x_ptr)
    print("x", x)
    tl.device_assert(x > 0, "x is positive")


def case_printing_and_assertions():
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        chatty[(1,)](torch.tensor([1.5], dtype=torch.bfloat16))
    assert "x:  [1.5]" in printed.getvalue(), printed.getvalue()
    with raises(KernelFault, "x is positive"):
        chatty[(1,)](torch.tensor([-1.5], dtype=torch.bfloat16))


@triton.autotune([triton.Config({"BLOCK": 2**i}) for i in range(8)], key=[])
@triton.jit
def fill(out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, 1 + (i == 5) * (BLOCK == 16), mask=i < n)


def case_the_odd_configuration_goes_first_and_all_get_a_turn():
    def launch(n):
        fill[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](out := torch.zeros(n), n)
        return fill.best_config.kwargs["BLOCK"], out.sum().item()

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert launch(4)[1] == 4 and not caught
        turns = [launch(9) for _ in range(8)]  # a new shape, though not a new key
    assert turns[0] == (16, 10) and len(set(turns)) == 8, turns
    assert "different values with {'BLOCK': 16}" in str(caught[0].message)


def case_the_self_test_notices_a_loose_correction():
    bits_as_numbers = mock.patch.object(numbers, "to_real", lambda data, dtype: data)
    with bits_as_numbers, raises(ArithmeticError, "products gave"):
        known_answers.check()


def case_large_tiles_are_measured_as_a_build_would_but_without_one():
    x = torch.zeros(2**15, dtype=torch.float16)
    with mock.patch.object(triton, "compile", side_effect=AssertionError("a whole build")):
        with raises(OutOfResources, "Required: 262144,"):
            big_tiles[(1,)](x, 2, 128, num_stages=8)
        big_tiles[(1,)](x, 2, 128, num_stages=7)  # just fits
    assert big_tiles.warmup(x, 2, 128, num_stages=8, grid=(1,)).metadata.shared == 262144


@triton.jit
def fill_by_address(table, n):
    target = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(target + tl.arange(0, 64), 1.0, mask=tl.arange(0, 64) < n)


def case_an_address_belongs_to_the_latest_tensor_in_a_reused_buffer():
    """An earlier call's input may live on, and end inside this call's or reach beyond it."""
    for earlier_bytes in (96, 288, 1024):
        raw = torch.zeros(1024, dtype=torch.uint8)
        earlier = carve(raw, 0, earlier_bytes, torch.float32)
        x = carve(raw, 64, 240, torch.float32)
        table = torch.tensor([x.data_ptr()])
        fill_by_address[(1,)](table, 60)
        assert x.sum() == 60 and not earlier[:16].any()
        with raises(KernelFault, r"a tensor of shape \(60,\)\[60\]"):
            fill_by_address[(1,)](table, 61)
