"""The library's kernels, joined so that little but the products touches the activations.

Each residual's gradient is added inside a norm's backward kernel. q, k and v are one product. The
MLP adds into its results, and keeps no SwiGLU output: its backward kernel writes that again.
"""

from typing import Any

import torch
import triton
import triton.language as tl

from harness_min import Unsupported
from harness_min.kernels.attention_training import triton_1_recompute as attention
from harness_min.kernels.linear import triton_1_strided
from harness_min.kernels.linear.layer import MultiplyInto, linear
from harness_min.kernels.rmsnorm_residual import triton_1_fused as residual_norm
from harness_min.kernels.rmsnorm_training.triton_1_saved_scale import Norm
from harness_min.kernels.rope_training import triton_1_strided as rope
from harness_min.kernels.shared.llama import Weights
from harness_min.kernels.shared.tiles import as_rows
from harness_min.kernels.swiglu_training import triton_1_recompute as swiglu

Tensor = torch.Tensor


@triton.jit
def swiglu_backward(d_ptr, gate_ptr, up_ptr, d_gate_ptr, d_up_ptr, size, BLOCK: tl.constexpr):
    """Find both gradients, and leave SwiGLU's output where its gradient was."""
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    d_out = tl.load(d_ptr + at, mask=at < size).to(tl.float32)
    gate = tl.load(gate_ptr + at, mask=at < size).to(tl.float32)
    up = tl.load(up_ptr + at, mask=at < size).to(tl.float32)
    sigmoid = tl.sigmoid(gate)
    silu = gate * sigmoid
    tl.store(d_gate_ptr + at, d_out * up * (sigmoid + silu * (1 - sigmoid)), mask=at < size)
    tl.store(d_up_ptr + at, d_out * silu, mask=at < size)
    tl.store(d_ptr + at, silu * up, mask=at < size)


class MLP(torch.autograd.Function):
    """residual + down(silu(gate(x)) * up(x)), for x and the residual as matrices."""

    @staticmethod
    def forward(ctx: Any, multiply: MultiplyInto, x: Tensor, residual: Tensor, *w: Tensor) -> Any:
        gate, up = (linear(multiply, x, weight, None) for weight in w[:2])
        gated, out = torch.empty_like(gate), residual.clone()
        swiglu.launch(swiglu.forward, [gate, up], [gated])
        multiply(out, gated, w[2], add=True)
        ctx.multiply = multiply
        ctx.save_for_backward(x, gate, up, *w)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, gate, up, gate_weight, up_weight, down_weight = ctx.saved_tensors
        gated = linear(ctx.multiply, d_out, down_weight.t(), None)  # its gradient, for now
        d_gate, d_up = torch.empty_like(gate), torch.empty_like(up)
        swiglu_backward[(triton.cdiv(gate.numel(), swiglu.BLOCK),)](
            gated, gate, up, d_gate, d_up, gate.numel(), swiglu.BLOCK, num_warps=swiglu.WARPS
        )
        d_x = linear(ctx.multiply, d_gate, gate_weight.t(), None)
        ctx.multiply(d_x, d_up, up_weight.t(), add=True)
        pairs = zip(((d_gate, x), (d_up, x), (d_out, gated)), ctx.needs_input_grad[3:], strict=True)
        d_weights = [
            linear(ctx.multiply, d.t(), given.t(), None) if wanted else None
            for (d, given), wanted in pairs
        ]
        return None, d_x, d_out, *d_weights


class ModelNew(torch.nn.Module):
    def __init__(self, variance_epsilon: float = 1e-5) -> None:
        super().__init__()
        self.eps = variance_epsilon
        self.rotate, self.attend = rope.ModelNew(), self.attention()

    def attention(self) -> torch.nn.Module:
        return attention.ModelNew()

    def product_for(self, x: Tensor) -> MultiplyInto:
        return triton_1_strided.multiply_into

    def forward(self, hidden_states: Tensor, cos: Tensor, sin: Tensor, *weights: Any) -> Tensor:
        x, w, size = hidden_states.contiguous(), Weights(*weights), cos.shape[-1]
        if x.dim() != 3 or not x.numel() or x.shape[-1] > residual_norm.LONGEST:
            raise Unsupported(
                f"x must be (batch, length, hidden), not empty, and have at most "
                f"{residual_norm.LONGEST} features: {x.shape=}."
            )
        (heads, kv_heads), multiply = w.heads(x, size), self.product_for(x)
        # As matrices, the products need no views, each of which costs the host a few microseconds.
        normal, residual = Norm.apply(as_rows(x), w.input_layernorm_weight, self.eps)
        joined = torch.cat([w.q_proj_weight, w.k_proj_weight, w.v_proj_weight])
        biases = [bias for bias in w.biases if bias is not None]
        qkv = linear(multiply, normal, joined, torch.cat(biases) if biases else None)
        q, k, v = qkv.view(*x.shape[:2], -1, size).split([heads, kv_heads, kv_heads], dim=2)
        q, k = (
            t if weight is None else Norm.apply(t.contiguous(), weight, self.eps)[0]
            for t, weight in ((q, w.q_norm_weight), (k, w.k_norm_weight))
        )
        q, k = self.rotate(q.transpose(1, 2), k.transpose(1, 2), cos, sin)
        # v is copied, or it would keep all of qkv alive until the backward pass.
        mixed = self.attend(q, k, v.contiguous().transpose(1, 2), True)
        attended = linear(
            multiply, mixed.transpose(1, 2).reshape(-1, heads * size), w.o_proj_weight, None
        )
        normal, total = residual_norm.RMSNormResidual.apply(
            attended, residual, w.post_attention_layernorm_weight, self.eps
        )
        matrices = w.gate_proj_weight, w.up_proj_weight, w.down_proj_weight
        out: Tensor = MLP.apply(multiply, normal, total, *matrices)
        return out.view(x.shape)
