"""Hopper's warp-specialised product, with a tile that is cut to the shape, in steps of 8.

Either tokens or features lie along wgmma's free width. So 200 tokens are two tiles of 104, and a
wave has nearly as many tiles as there are SMs. With few tokens, a cluster splits k. The kernel is
shared/product.cuh, and shared/planner.py chooses the tile; this file adds the bias.
"""

import functools

import torch

from harness_min import Unsupported
from harness_min.kernels.linear.layer import linear
from harness_min.kernels.shared import hopper, planner, product
from harness_min.kernels.shared.product import Plan
from harness_min.kernels.shared.tiles import multiprocessors

SOURCE = """
#include "product_operands.cuh"

struct Linear : Dense<bf16, false, A_TRANSPOSED, B_TRANSPOSED> {
  static constexpr bool BY_FEATURE = true, ADDS = ACCUMULATE;
  const bf16* bias;

  __device__ bool has_margins() const { return bias; }
  __device__ unsigned of_feature(int i) const { return __bfloat16_as_ushort(__ldg(bias + i)); }
  __device__ float finish(float sum, unsigned, unsigned bias) const {
    return sum + __uint_as_float(bias << 16);
  }
};

PRODUCT_KERNEL multiply(OPERAND(a), OPERAND(b), const bf16* bias,
                        const __grid_constant__ CUtensorMap out, Sizes sizes) {
  product(Linear{{a, a_last, b, b_last, sizes}, bias}, out, sizes);
}
"""


@functools.cache
def build(
    plan: Plan, transpose_a: bool = False, transpose_b: bool = False, add: bool = False
) -> product.Variant:
    constants = ("A_TRANSPOSED", transpose_a), ("B_TRANSPOSED", transpose_b), ("ACCUMULATE", add)
    return product.Variant(SOURCE, plan, product.dense_stage_bytes(plan), constants=constants)


@functools.lru_cache(4096)
def choose(m: int, n: int, k: int, sms: int, by_64: bool) -> Plan:
    """Transposed operands, and results that are added, need tiles whose sides go `by_64`."""
    kernels = [build(plan) for plan in planner.PLANS if not (by_64 and plan.cols % 64)]
    return planner.fastest(kernels, m, n, product.ceil_div(k, 64), sms)


def multiply_into(
    out: torch.Tensor,
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    add: bool = False,
    plan: Plan | None = None,
) -> None:
    """Either operand may be a transposed matrix, as in a backward pass. That costs no copy."""
    if x.dtype != torch.bfloat16:
        raise Unsupported(f"This kernel takes bf16, not {x.dtype}.")
    (m, k), n = x.shape, weight.shape[0]
    transposed = [down == 1 != along for down, along in (x.stride(), weight.stride())]
    plan = plan or choose(m, n, k, multiprocessors(x), add or any(transposed))
    if plan.swap:
        x, weight, transposed = weight, x, transposed[::-1]
    a = product.operand(x, plan.rows, transposed[0])
    b = product.operand(weight, plan.cols, transposed[1])
    build(plan, *transposed, add).launch([*a, *b, bias], out, k, add)


class ModelNew(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        hopper.require()

    def forward(
        self, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
    ) -> torch.Tensor:
        return linear(multiply_into, x, weight, bias)
