"""All of an FP8 linear layer but its kernel: checks and empty sizes."""

import torch

from harness_min import Unsupported
from harness_min.kernels.shared.inference import forward_only

Tensor = torch.Tensor


class Layer(torch.nn.Module):
    def __init__(self, fast_accumulation: bool = False) -> None:
        super().__init__()
        self.fast_accumulation = bool(fast_accumulation)

    def multiply(
        self, x: Tensor, weight: Tensor, x_scales: Tensor, weight_scales: Tensor
    ) -> Tensor:
        """A rung's part. No size is zero, and the scales are contiguous."""
        raise NotImplementedError

    def forward(self, x: Tensor, weight: Tensor, x_scales: Tensor, weight_scales: Tensor) -> Tensor:
        shapes = [tuple(t.shape) for t in (x, weight, x_scales, weight_scales)]
        if x.dim() != 2 or shapes[1:] != [(len(weight), x.shape[1]), (len(x),), (len(weight),)]:
            raise ValueError(f"The inputs must be (m, k), (n, k), (m,) and (n,), not {shapes}.")
        dtypes = [t.dtype for t in (x, weight, x_scales, weight_scales)]
        if dtypes != [torch.float8_e4m3fn] * 2 + [torch.float32] * 2:
            raise Unsupported(f"The matrices must be e4m3 and the scales fp32, not {dtypes}.")
        if not (x.numel() and weight.numel()):
            return x.new_zeros(len(x), len(weight), dtype=torch.bfloat16)
        scales = x_scales.contiguous(), weight_scales.contiguous()
        return forward_only(self.multiply, x, weight, *scales)
