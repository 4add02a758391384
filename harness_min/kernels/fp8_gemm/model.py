"""A linear layer in FP8 (e4m3), with an fp32 scale for each token and each feature. It gives bf16.

Hopper's tensor cores keep an FP8 product's sums in fewer bits than fp32 has. With
`fast_accumulation` they may do so along all of k. Without it, as in PyTorch's default, short runs
are added up in fp32.
"""

import torch

m, n, k = 4096, 4096, 4096
fast_accumulation = False
cpu_shape = {"m": 40, "n": 80, "k": 160}
extra_shapes = [
    {"m": 1, "n": 1, "k": 1},
    {"m": 67, "n": 45, "k": 99},  # no row starts on a 16-byte boundary
    {"m": 130, "n": 272, "k": 176},  # aligned rows, and a tail of k for a tile of 128
]
timed_shapes = [{"m": 4096, "n": 4096, "k": 4096}, {"m": 8192, "n": 8192, "k": 8192}]
bytes_moved = m * k + n * k + (m + n) * 4 + m * n * 2
flops = 2 * m * n * k


class Model(torch.nn.Module):
    def __init__(self, fast_accumulation: bool = False) -> None:
        super().__init__()
        self.fast_accumulation = bool(fast_accumulation)

    def forward(
        self,
        x: torch.Tensor,
        weight: torch.Tensor,
        x_scales: torch.Tensor,
        weight_scales: torch.Tensor,
    ) -> torch.Tensor:
        """`x` is (m, k) and `weight` (n, k). The scales are (m,) and (n,)."""
        is_fp8 = x.dtype == torch.float8_e4m3fn  # the judge also runs this with all in float64
        if is_fp8 and fits_scaled_mm(x, weight, x_scales, weight_scales):
            return torch._scaled_mm(
                *(x, weight.t(), x_scales[:, None], weight_scales[None, :]),
                out_dtype=torch.bfloat16,
                use_fast_accum=self.fast_accumulation,
            )
        sums = x.to(x_scales.dtype) @ weight.to(x_scales.dtype).t()
        out = sums * x_scales[:, None] * weight_scales
        return out.bfloat16() if is_fp8 else out


def fits_scaled_mm(x: torch.Tensor, weight: torch.Tensor, *scales: torch.Tensor) -> bool:
    if not x.is_cuda or torch.version.hip or torch.cuda.get_device_capability(x.device) < (8, 9):
        return False
    plain = all(t.is_contiguous() and t.storage_offset() == 0 for t in (x, weight, *scales))
    return plain and len(x) > 1 and all(size and size % 16 == 0 for size in weight.shape)


def get_inputs() -> list[torch.Tensor]:
    x, weight = (torch.randn(rows, k).to(torch.float8_e4m3fn) for rows in (m, n))
    return [x, weight, 0.5 + torch.rand(m), (0.5 + torch.rand(n)) / 64]


def get_init_inputs() -> list[bool]:
    return [fast_accumulation]
