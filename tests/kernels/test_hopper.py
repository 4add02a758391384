"""The Hopper kernels at what their problems' own shapes do not reach."""

import runpy

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from harness_min import Unsupported, build, kernels
from harness_min.backends import nvrtc

ATTENTION, SPLIT = "flash_attention/cuda_1_hopper.py", "gemm/cuda_14_split_k.py"
LAYER, GRAPH = "decoder_layer/cuda_1_epilogues.py", "decoder_layer/cuda_2_graph.py"
needs_nvrtc = pytest.mark.skipif(not nvrtc.version(), reason="NVRTC is not installed")


def load(rung, *init_inputs):
    try:
        return kernels.load(rung, *init_inputs)
    except Unsupported as error:
        pytest.skip(str(error))


def normal(*shape):
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def assert_attends(q, k, v, causal):
    wide = [x.double() for x in (q, k, v)]
    expected = scaled_dot_product_attention(*wide, is_causal=causal, enable_gqa=True)
    actual = load(ATTENTION)(q, k, v, causal)
    torch.testing.assert_close(actual.double(), expected, rtol=2**-7, atol=2**-6)


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("length", "head_size"), [(1, 8), (129, 72), (700, 128)])
def test_attention_has_more_jobs_than_blocks_and_a_narrow_last_band(length, head_size, causal):
    q, k, v = (normal(7, heads, length, head_size) for heads in (21, 7, 7))
    assert_attends(q, k, v, causal)


@pytest.mark.gpu
@pytest.mark.parametrize("rise", [-40, -3, 3, 40])
def test_attention_follows_a_peak_that_moves_slowly_or_fast(rise):
    """Each tile of keys scores `rise` more than the last, against a threshold of 8 ln 2."""
    q, k, v = (normal(1, 2, 1024, 128) for _ in range(3))
    q[:, :, ::3, 0] = 128**0.5
    k[..., 0] = torch.arange(1024, device="cuda") // 128 * rise
    assert_attends(q, k, v, causal=False)


@pytest.mark.gpu
def test_attention_takes_transposed_misaligned_and_empty_tensors():
    q = normal(2, 150, 4, 64).transpose(1, 2)
    k = normal(2 * 2 * 150 * 64 + 1)[1:].view(2, 2, 150, 64)
    v = normal(2, 2, 150, 128)[..., ::2]
    assert_attends(q, k, v, causal=True)
    assert load(ATTENTION)(q[:0], k[:0], v[:0], True).shape == (0, 4, 150, 64)


@needs_nvrtc
@pytest.mark.parametrize(
    ("shape", "keys", "dtype", "words"),
    [
        ((1, 2, 4, 256), (1, 2, 4, 256), torch.bfloat16, "up to 128, not 256"),
        ((1, 2, 4, 20), (1, 2, 4, 20), torch.bfloat16, "multiple of 8"),
        ((1, 2, 4, 64), (1, 2, 5, 64), torch.bfloat16, "the queries' shape"),
        ((1, 2, 4, 64), (1, 2, 4, 64), torch.float16, "takes bf16"),
    ],
)
def test_attention_names_its_limits(shape, keys, dtype, words):
    model, k = load(ATTENTION), torch.zeros(keys, dtype=dtype)
    with pytest.raises(Unsupported, match=words):
        model(torch.zeros(shape, dtype=dtype), k, k, True)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("m", "n"),
    [(3, 4090), (64, 5000), (17, 8000), (33, 9001), *((m, 4001) for m in (65, 250, 500, 630))],
)
def test_each_plan_of_split_k_is_exact_on_small_whole_numbers(m, n):
    a, b = (torch.randint(-2, 3, s, device="cuda").bfloat16() for s in ((m, 1500), (1500, n)))
    assert torch.equal(load(SPLIT)(a, b), (a.double() @ b.double()).bfloat16())


@pytest.mark.gpu
def test_the_graph_follows_inputs_shapes_and_weights_and_keeps_earlier_results():
    plain, graphed = (load(rung, 256, 384, 2, 2, 128).cuda() for rung in (LAYER, GRAPH))
    results, graphs = [], []
    for length, weights in (
        (40, "changed"),
        (40, "same"),
        (40, "changed"),
        (40, "moved"),
        (9, "same"),
        (0, "same"),
    ):
        if weights != "same":
            state = {name: normal(*x.shape) / 16 for name, x in plain.state_dict().items()}
            plain.load_state_dict(state)
            graphed.load_state_dict(state, assign=weights == "moved")
        angles = torch.randn(length, 64, device="cuda")
        inputs = normal(length, 2, 256).transpose(0, 1), angles.cos(), angles.sin()
        results.append((graphed(*inputs), plain(*inputs)))
        graphs.append(graphed.graph)
    assert all(torch.equal(actual, expected) for actual, expected in results)
    assert [graphs.index(graph) for graph in graphs] == [0, 0, 0, 3, 4, 4]


def test_a_split_fits_one_wave_and_large_products_get_none():
    choose = runpy.run_path(str(kernels.ROOT / SPLIT))["choose"]
    for m in (1, 64, 65, 128, 300, 512):
        for n in (8, 1000, 4096):
            rows, cols, split, _ = choose(m, n, 132)
            assert split > 1 and -(-m // rows) * -(-n // cols) * split <= 132
    assert choose(4096, 4096, 132) is None and choose(128, 28672, 132) is None


@needs_nvrtc
@pytest.mark.parametrize(("rung", "count"), [(ATTENTION, 1), (LAYER, 5), (GRAPH, 5)])
def test_fused_kernels_fit_and_do_not_spill(rung, count):
    report = build(rung.partition("/")[0], rung, targets=["sm_90"])
    products = [each for each in report.builds if "wgmma.mma_async" in each.assembly]
    assert len(products) == count, report
    assert all(each.fits and each.spill_bytes == 0 for each in products), report
