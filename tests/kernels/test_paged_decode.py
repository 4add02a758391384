"""Paged decoding where the judge does not go: page edges, poisoned slots, bad indices, graphs.

On a CPU this file also runs as a script, since Triton's interpreter cannot be switched off again.
"""

import subprocess
import sys

import pytest
import torch

from harness_min import Problem, Unsupported, build, kernels
from harness_min.backends import interpreter, nvrtc, stand_in

TRITON, CUDA, AUTO = (
    f"paged_decode/{name}.py" for name in ("triton_1_split", "cuda_1_shares", "auto")
)
on_gpu = pytest.mark.parametrize(
    "rung", [pytest.param(rung, marks=pytest.mark.gpu) for rung in (TRITON, CUDA)]
)


def load(rung):
    try:
        return kernels.load(rung)
    except Unsupported as error:
        pytest.skip(str(error))


def draw(lengths, kv_heads=2, group=4, size=64, page=16, dtype=torch.bfloat16, device="cuda"):
    """q, k and v are slices of one projection. Unused slots hold NaN, and unused pages are -1."""
    batch, width = len(lengths), max(lengths) // page + 2
    fused = torch.randn(batch, kv_heads * (group + 2), size, device=device).to(dtype)
    caches = torch.randn(2, batch * width, page, kv_heads, size, device=device).to(dtype)
    table = torch.randperm(batch * width, device=device).int().view(batch, width)
    lengths = torch.tensor(lengths, device=device).int()
    unused = torch.arange(width * page, device=device) >= lengths[:, None]
    caches.flatten(1, 2)[:, slots(table, page)[unused]] = torch.nan
    table[torch.arange(width, device=device) > lengths[:, None] // page] = -1
    return [*fused.split([kv_heads * group, kv_heads, kv_heads], 1), *caches, table, lengths]


def slots(table, page):
    return (table[:, :, None] * page + torch.arange(page, device=table.device)).flatten(1)


def expect(inputs):
    """The result, and the two caches afterwards."""
    q, k, v, *caches, table, lengths = inputs
    wide = [x.double().nan_to_num() for x in (q, k, v, *caches)]
    out = Problem("paged_decode").module.Model()(*wide, table, lengths)
    page, items = caches[0].shape[1], torch.arange(len(q), device=q.device)
    after = [cache.clone() for cache in caches]
    for cache, new in zip(after, (k, v), strict=True):
        cache[table[items, lengths // page], lengths % page] = new
    return out, after


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def assert_decodes(model, inputs):
    out, caches = expect(inputs)
    torch.testing.assert_close(model(*inputs).double(), out, rtol=2**-7, atol=2**-7)
    assert_same(inputs[3:5], caches)


def check_page_edges(model):
    assert_decodes(model, draw([0, 15, 16, 17, 63, 64, 300], kv_heads=1))


def check_layouts(model):
    inputs = draw([5, 40], dtype=torch.float16)
    inputs[0] = torch.stack([inputs[0]] * 2, -1)[..., 0]
    inputs[3] = inputs[3].transpose(1, 2).contiguous().transpose(1, 2)  # heads before slots
    inputs[5:] = inputs[5].long().T.contiguous().T, inputs[6].long().repeat_interleave(2)[::2]
    assert_decodes(model, inputs)
    assert model(*(x if x.dim() == 4 else x[:0] for x in inputs)).shape == (0, 8, 64)


def check_bad_indices(model):
    inputs = draw([40] * 6, kv_heads=1)
    inputs[5:] = table, lengths = inputs[5].long(), inputs[6].long()
    out, after = expect(inputs)
    for cache, before in zip(after, inputs[3:5], strict=True):
        cache[table[2:, 2]] = before[table[2:, 2]]  # these four have nowhere to append
    table[1, 0], table[2, 2] = len(inputs[3]), -1
    lengths[3], lengths[4], lengths[5] = -1, table.shape[1] * 16, 2**32 + 40
    actual = model(*inputs).double()
    torch.testing.assert_close(actual[0], out[0], rtol=2**-7, atol=2**-7)
    assert actual[1:].isnan().all()
    assert_same(inputs[3:5], after)


def check_odd_rows(model):
    """Hopper's kernel cannot take these, and a cache cannot be copied into shape."""
    assert_decodes(model, draw([37], size=20))
    inputs = draw([37])
    inputs[4] = torch.stack([inputs[4]] * 2, -1)[..., 0]
    assert_decodes(model, inputs)


CHECKS = [check_page_edges, check_layouts, check_bad_indices]


@pytest.mark.skipif(not interpreter.installed(), reason="Triton is not installed")
def test_the_entry_point_takes_every_edge_on_a_cpu():
    done = subprocess.run([sys.executable, __file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@on_gpu
@pytest.mark.parametrize("check", CHECKS)
def test_edge(rung, check):
    check(load(rung))


@pytest.mark.gpu
def test_the_entry_point_takes_rows_that_hoppers_kernel_refuses():
    check_odd_rows(load(AUTO))
    with pytest.raises(Unsupported, match="multiple of 16"):
        check_odd_rows(load(CUDA))


@on_gpu
@pytest.mark.parametrize(
    ("lengths", "shape"),
    [
        ([8191], {"kv_heads": 8, "size": 128}),
        ([20000], {"kv_heads": 1, "group": 71}),
        ([9000, *range(0, 300, 7)], {"kv_heads": 4, "group": 7, "size": 128, "page": 256}),
        ([i * 37 % 100 for i in range(700)], {"kv_heads": 3, "group": 12, "size": 80, "page": 1}),
        ([50, 900], {"size": 32}),
        ([700, 3, 129], {"kv_heads": 140, "group": 1}),
        ([3000, 1000], {"group": 2, "size": 256, "page": 24}),
    ],
)
def test_long_ragged_and_many_sequences(rung, lengths, shape):
    model = load(rung)
    for _ in range(2):  # the second launch finds the first one's counters
        assert_decodes(model, draw(lengths, **shape))


@on_gpu
def test_a_page_lies_more_than_2_to_the_31_elements_in(rung):
    inputs = draw([100])
    out, after = expect(inputs)
    pool = inputs[3].new_empty(2**31 // inputs[3][0].numel() + 2 * len(inputs[3]), 16, 2, 64)
    pool[-2 * len(after[0]) :] = torch.cat(inputs[3:5])
    k_cache, v_cache = pool[: -len(after[0])], pool[len(after[0]) :]
    table = inputs[5] + len(k_cache) - len(after[0])
    actual = load(rung)(*inputs[:3], k_cache, v_cache, table, inputs[6])
    torch.testing.assert_close(actual.double(), out, rtol=2**-7, atol=2**-7)
    assert_same(pool[-2 * len(after[0]) :], torch.cat(after))


@on_gpu
def test_a_graph_follows_the_lengths_while_another_stream_decodes(rung):
    model, inputs, others = load(rung), draw([3000, 13]), draw([5000])
    others_out = expect(others)[0]
    model(*inputs)
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph, stream=side):
        actual = model(*inputs)
    for _ in range(3):
        out, after = expect(inputs)
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            beside = [model(*others) for _ in range(8)]
        graph.replay()
        torch.cuda.synchronize()
        torch.testing.assert_close(actual.double(), out, rtol=2**-7, atol=2**-7)
        for each in beside:
            torch.testing.assert_close(each.double(), others_out, rtol=2**-7, atol=2**-7)
        assert_same(inputs[3:5], after)
        inputs[6] += 1


@pytest.mark.parametrize(
    ("position", "change", "words"),
    [
        (0, lambda q: q[:, :7], "a divisor of heads"),
        (6, lambda lengths: lengths[:1], r"lengths of \(batch,\)"),
        (3, torch.Tensor.float, "bf16 or fp16"),
        (5, torch.Tensor.float, "int32 or int64"),
        (5, lambda table: table[:, :0], "no place"),
        (4, lambda cache: cache[:1].expand_as(cache), "expanded"),
        (0, lambda q: q.clone().requires_grad_(), "no backward pass"),
    ],
)
def test_it_names_its_limits(position, change, words):
    inputs = draw([3, 4], device="cpu")
    inputs[position] = change(inputs[position])
    with pytest.raises(Unsupported, match=words):
        load(CUDA)(*inputs)


@pytest.mark.skipif(not nvrtc.version(), reason="NVRTC is not installed")
def test_hoppers_kernel_fits_and_does_not_spill():
    report = build("paged_decode", CUDA, targets=["sm_90"])
    assert [(each.fits, each.spill_bytes) for each in report.builds] == [(True, 0)], report


if __name__ == "__main__":
    interpreter.self_test()
    stand_in.install()
    for check in (*CHECKS, check_odd_rows):
        check(kernels.load(AUTO))
