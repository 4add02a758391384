"""All of a 4-bit linear layer but its kernel: checks, leading axes and empty sizes."""

import torch

from harness_min import Unsupported
from harness_min.kernels.shared.inference import forward_only

Tensor = torch.Tensor
GROUP = 128  # the weights along k that share a scale and a zero point


class Layer(torch.nn.Module):
    def multiply(self, x: Tensor, words: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
        """A rung's part. x is a matrix, and no size is zero."""
        raise NotImplementedError

    def forward(self, x: Tensor, words: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
        n, k = scales.shape[-1], x.shape[-1]
        shapes = [tuple(t.shape) for t in (words, scales, zeros)]
        if k % GROUP or shapes != [(k // GROUP, n, 16), (k // GROUP, n), (k // GROUP, n)]:
            raise ValueError(
                f"k must be a multiple of {GROUP}, the words (k / {GROUP}, n, 16), and the scales "
                f"and zeros (k / {GROUP}, n). Here k is {k}, and they are {shapes}."
            )
        dtypes = [t.dtype for t in (x, words, scales, zeros)]
        if dtypes != [torch.bfloat16, torch.int32, torch.bfloat16, torch.uint8]:
            raise Unsupported(f"The inputs must be bf16, int32, bf16 and uint8, not {dtypes}.")
        if not (x.numel() and n):
            return x.new_zeros(*x.shape[:-1], n)
        out = forward_only(self.multiply, x.reshape(-1, k), words, scales, zeros)
        return out.view(*x.shape[:-1], n)
