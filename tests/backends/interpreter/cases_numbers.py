"""Arithmetic that must come out the same on the CPU and on a GPU."""

import math
import warnings

import torch
import triton
import triton.language as tl
from scenarios import DEVICE
from triton.language.extra import libdevice
from triton.language.extra.cuda.libdevice import log1p
from triton.language.extra.libdevice import asinh

INF, NAN = math.inf, math.nan


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(DEVICE, dtype)


def same(actual, expected, tolerance=0.0):
    expected = torch.as_tensor(expected, device=DEVICE).double()
    torch.testing.assert_close(
        actual.double(), expected, rtol=tolerance, atol=tolerance, equal_nan=True
    )


@triton.jit
def apply(x_ptr, out_ptr, F: tl.constexpr, N: tl.constexpr):
    tl.store(out_ptr + tl.arange(0, N), F(tl.load(x_ptr + tl.arange(0, N))))


def mapped(function, x, dtype=None):
    x = x if torch.is_tensor(x) else torch.tensor(x, device=DEVICE)
    out = torch.empty_like(x, dtype=dtype)
    apply[(1,)](x, out, function, len(x))
    return out


@triton.jit
def identity(x):
    return x


@triton.jit
def arithmetic(x):
    return tl.where(x < -0.5, -x, x * x) + 1.5


def case_bf16_arithmetic_and_comparisons():
    x = randn(256, dtype=torch.bfloat16)
    same(mapped(arithmetic, x), torch.where(x < -0.5, -x, x * x) + 1.5)


def case_casts_round_to_nearest_even():
    special = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 2 - 2**-20, INF, NAN, 1e-39, 3.4e38]
    x = torch.cat([torch.tensor(special, device=DEVICE), randn(248)])
    for dtype in (torch.bfloat16, torch.float16):
        same(mapped(identity, x, dtype), x.to(dtype))
    whole = torch.arange(250, 266, device=DEVICE)
    same(mapped(identity, whole, torch.bfloat16), whole.bfloat16())


@triton.jit
def towards_zero(x):
    return x.to(tl.bfloat16, fp_downcast_rounding="rtz")


def case_a_cast_can_round_towards_zero():
    x = randn(256)
    same(mapped(towards_zero, x), (x.view(torch.int32) & -65536).view(torch.float32))


def case_floats_saturate_into_integers():
    out = mapped(identity, [1e20, -1e20, NAN, -2.7], torch.int32)
    assert out.tolist() == [2**31 - 1, -(2**31), 0, -2], out


def case_fp8_casts_round_and_saturate():
    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2):
        x = torch.cat([randn(252) * 4, torch.tensor([1e6, -1e6, 17, 2**-9], device=DEVICE)])
        largest = torch.finfo(dtype).max
        narrow = mapped(identity, x, dtype)
        same(narrow.float(), x.clamp(-largest, largest).to(dtype).float())
        same(mapped(identity, narrow, torch.float32), narrow.float())


@triton.jit
def narrow_product(a_ptr, b_ptr, out_ptr):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(out_ptr + tile, tl.dot(tl.load(a_ptr + tile), tl.load(b_ptr + tile)))


def case_fp8_products_of_either_format():
    if DEVICE != "cpu" and torch.cuda.get_device_capability() < (8, 9):
        return
    for other in (torch.float8_e4m3fn, torch.float8_e5m2):
        a, b = randn(64, 64, dtype=torch.float8_e4m3fn), randn(64, 64, dtype=other)
        narrow_product[(1,)](a, b, out := torch.empty(64, 64, device=DEVICE))
        same(out, a.double() @ b.double(), 0.02)  # a Hopper keeps fewer bits of the sum than fp32


@triton.jit
def nan_rules(x):
    return tl.maximum(x, 0.0) + tl.clamp(tl.max(x), -1.0, 1.0) + tl.minimum(x, 3.0)


def case_maximum_ignores_nan():
    same(mapped(nan_rules, [NAN, 2.0]), [4.0, 5.0])


@triton.jit
def scale(x_ptr, out_ptr, factor):
    tl.store(out_ptr, tl.load(x_ptr) * factor)


def case_a_float_argument_is_fp32():
    out = torch.empty(1, device=DEVICE)
    scale[(1,)](torch.ones(1, device=DEVICE, dtype=torch.bfloat16), out, 1.001)
    same(out, torch.tensor([1.001]))


@triton.jit
def library(x):
    y = libdevice.tanh(x) + libdevice.erf(x) + libdevice.pow(tl.abs(x), 1.5) + tl.erf(x)
    y += libdevice.expm1(x) + log1p(x * x) + asinh(x) + libdevice.round(x) + libdevice.pow(x, 3)
    return y + libdevice.isnan(x) + libdevice.fast_expf(x) + libdevice.atan2(x, x + 1)


def case_libdevice_however_it_is_imported():
    x = randn(64)
    y = x.tanh() + 2 * x.erf() + x.abs() ** 1.5 + x.expm1() + (x * x).log1p() + x.asinh()
    same(mapped(library, x), y + x.round() + x**3 + x.exp() + x.atan2(x + 1), 1e-5)


@triton.jit
def noisy(x):
    return tl.exp(x * 1e30) + tl.log(x - x) + 1 / (x - x)


def case_overflow_and_division_by_zero_are_silent():
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        assert mapped(noisy, [1.0, -1.0]).isnan().all()


@triton.jit
def matmul(a_ptr, b_ptr, c_ptr, PRECISION: tl.constexpr, ALLOW: tl.constexpr, N: tl.constexpr):
    square = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    a, b = tl.load(a_ptr + square), tl.load(b_ptr + square)
    if ALLOW is not None:
        c = tl.dot(a, b, allow_tf32=ALLOW)
    elif PRECISION is not None:
        c = tl.dot(a, b, input_precision=PRECISION)
    else:
        c = tl.dot(a, b)
    tl.store(c_ptr + square, c)


def dot(a, b, precision=None, allow=None):
    c = torch.empty_like(a, dtype=torch.float32)
    matmul[(1,)](a, b, c, precision, allow, len(a))
    return c


def case_tf32_cuts_its_operands_off():
    for size in (16, 64):  # two different instructions on Hopper
        a = randn(size, size)
        cut = (a.view(torch.int32) & -8192).view(torch.float32)
        same(dot(a, torch.eye(size, device=DEVICE)), cut)
    same(dot(a, a, allow=True), cut.double() @ cut.double(), 3e-5)


@triton.jit
def sum_of_products(a_ptr, c_ptr, N: tl.constexpr):
    square = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    a = tl.load(a_ptr + square)
    tl.store(c_ptr + square, tl.sum(a[:, :, None] * a[None, :, :], 1))


def case_a_sum_of_products_is_in_tf32_exactly_when_the_compiler_makes_it_so():
    for size in (8, 32):
        a, c = randn(size, size), torch.empty(size, size, device=DEVICE)
        if "tf32" in sum_of_products[(1,)](a, c, size).asm["ttir"].replace(__file__, ""):
            a = (a.view(torch.int32) & -8192).view(torch.float32)
        same(c, a.double() @ a.double(), 3e-5)


def case_other_input_precisions_are_close_to_fp32():
    a = randn(32, 32)
    exact = a.double() @ a.double()
    assert (dot(a, a) - exact).abs().max() > 3e-3
    for options in ({"precision": "ieee"}, {"allow": False}, {"precision": "tf32x3"}):
        same(dot(a, a, **options), exact, 3e-5)


def case_narrow_products_accumulate_in_32_bits():
    for dtype in (torch.bfloat16, torch.float16, torch.int8):
        a = (randn(32, 32) * 20).to(dtype)
        same(dot(a, a) / 400, a.double() @ a.double() / 400, 3e-5)


@triton.jit
def reductions(x_ptr, out_ptr):
    rows = tl.arange(0, 8)
    x = tl.load(x_ptr + rows[:, None] * 32 + tl.arange(0, 32)[None, :])
    tl.store(out_ptr + rows, tl.sum(x, 1))
    tl.store(out_ptr + 8 + rows, x.max(-1))
    tl.store(out_ptr + 16 + rows, tl.argmin(x, 1))
    tl.store(out_ptr + 24 + rows[:, None], tl.min(tl.cumsum(x, 1, reverse=True), 1, keep_dims=True))
    tl.store(out_ptr + 32 + rows, tl.sum(x))


def case_bf16_reductions_and_scans():
    x = (randn(8, 32) * 2).round().bfloat16()  # small whole numbers add up exactly in any order
    out = torch.empty(40, device=DEVICE)
    reductions[(1,)](x, out)
    tails = x.flip(1).cumsum(1).amin(1)
    same(out, torch.cat([x.sum(1), x.amax(1), x.argmin(1).float(), tails, x.sum().repeat(8)]))


@triton.jit
def compose(a1, b1, a2, b2):
    return a1 * a2, b1 * a2 + b2


@triton.jit
def larger_in_size(a, b):
    if tl.abs(a) > tl.abs(b):  # noqa: SIM108
        larger = a
    else:
        larger = b
    return larger


@triton.jit
def recurrence(x):
    _, y = tl.associative_scan((tl.full(x.shape, 0.5, tl.float32), x), 0, compose)
    return y + tl.reduce(x, 0, larger_in_size)


def case_own_combining_functions_even_with_branches():
    x, state, expected = randn(32), 0.0, []
    for value in x.tolist():
        expected.append(state := state * 0.5 + value)
    same(mapped(recurrence, x) - x[x.abs().argmax()], expected, 1e-5)


@triton.jit
def promoting(a, b):
    if (a + tl.zeros((1,), tl.int1)).dtype.is_floating():  # as torch.compile's kernels do
        a = tl.where(a > b, a, b)
    return a


@triton.jit
def largest(x):
    return x * 0 + tl.reduce(x, 0, promoting)


def case_a_combining_function_may_make_a_block_of_its_scalar():
    x = randn(32)
    same(mapped(largest, x), x.max().expand(32))


@triton.jit
def ordered(x):
    return tl.sort(x) + tl.histogram(x, 32)


def case_sort_and_histogram():
    x = (randn(32).abs() * 6).int()
    same(mapped(ordered, x), x.sort().values + x.bincount(minlength=32))


@triton.jit
def atomics(x_ptr, total_ptr, top_ptr):
    lanes = tl.arange(0, 32)
    x = tl.load(x_ptr + tl.program_id(0) * 32 + lanes)
    tl.atomic_add(total_ptr + lanes % 2, x, mask=lanes < 30)
    tl.atomic_max(top_ptr, tl.max(x).to(tl.float32))


def case_atomics_with_lanes_that_collide():
    for dtype in (torch.bfloat16, torch.float16, torch.float32):
        x = (randn(3, 32) * 2).round().to(dtype)
        total, top = x.new_zeros(2), torch.full((1,), -INF, device=DEVICE)
        atomics[(3,)](x, total, top)
        same(total, x[:, :30].reshape(-1, 2).sum(0))
        same(top, x.max()[None])


@triton.jit
def exchange(x_ptr):
    tl.store(x_ptr + 1, tl.atomic_xchg(x_ptr, 2.5) + tl.atomic_cas(x_ptr + 2, 3.0, 4.0))


def case_atomics_return_the_old_value():
    exchange[(1,)](x := torch.tensor([1.0, 0.0, 3.0], device=DEVICE))
    same(x, [2.5, 4.0, 4.0])


@triton.jit
def uniform(x):
    return tl.rand(123, x)


def case_random_numbers_are_philox():
    out = mapped(uniform, torch.arange(1024, device=DEVICE, dtype=torch.int32), torch.float32)
    same(out[:2], [0.13389548659324646, 0.7207006216049194], 1e-7)
    assert 0.45 < out.mean() < 0.55 and out.unique().numel() > 1000, out
