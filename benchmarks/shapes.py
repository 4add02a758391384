"""The shapes at which the library is timed, beyond each problem's own."""

# Each of Llama 3 8B's four projections, at two numbers of tokens.
_QKV, _OUT = {"n": 6144, "k": 4096}, {"n": 4096, "k": 4096}
_GATE_AND_UP, _DOWN = {"n": 28672, "k": 4096}, {"n": 4096, "k": 14336}
LLAMA = [
    {"m": tokens} | projection
    for tokens, projection in zip(
        (16, 64, 128, 256, 512, 1024, 2048, 8192),
        (_DOWN, _GATE_AND_UP, _QKV, _OUT) * 2,
        strict=True,
    )
]
# Most of the rest are chosen to be unkind. Only top rungs are timed.
OTHER_SHAPES: dict[str, list[dict[str, int]]] = {
    "gemm": [
        {"m": 8192, "n": 8192, "k": 8192},
        {"m": 4099, "n": 4099, "k": 4099},
        {"m": 640},
        *LLAMA,
    ],
    "sgemm": [{"m": 1024, "n": 1024, "k": 1024}],
    "fused_moe": [{"tokens": 64}],
    "flash_attention": [{"batch": 32, "length": 512}],
    "softmax": [{"rows": 2**20, "cols": 128}],
    "cross_entropy": [{"rows": 16, "cols": 2**17}],
}
