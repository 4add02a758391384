import torch
import torch.nn as nn
from harness_min import cuda

source = r"""
__device__ __forceinline__ float4 load256(const float4* p)
{
    float4 v;
    asm volatile("ld.global.nc.L2::256B.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w) : "l"(p));
    return v;
}

// grid = (tiles per plane, C, N), block = 256 threads.
// Each thread writes one float4 in each of two adjacent rows.
__global__ void __launch_bounds__(256) dw_fast(
    const float* __restrict__ x, const float* __restrict__ w,
    const float* __restrict__ bias, float* __restrict__ out,
    int H, int W4, int shift, int has_bias)
{
    unsigned idx = blockIdx.x * 256u + threadIdx.x;
    unsigned g;
    if (shift >= 0) g = idx >> shift;
    else g = idx / (unsigned)W4;
    int row = (int)g * 2;
    int OH = H - 2;
    if (row >= OH) return;
    unsigned off = idx + g * (unsigned)W4;  // row * W4 + col
    unsigned c = blockIdx.y;
    unsigned plane = blockIdx.z * gridDim.y + c;
    bool second = row + 1 < OH;

    const float4* src = reinterpret_cast<const float4*>(x)
        + (size_t)plane * (unsigned)(H * W4) + off;
    float4 v0 = load256(src);
    float4 v1 = load256(src + W4);
    float4 v2 = load256(src + 2 * W4);
    float4 v3 = load256(src + (second ? 3 : 2) * W4);

    float w0 = __ldg(w + c * 3);
    float w1 = __ldg(w + c * 3 + 1);
    float w2 = __ldg(w + c * 3 + 2);
    float b = has_bias ? __ldg(bias + c) : 0.f;

    float4 r, s;
    r.x = fmaf(w2, v2.x, fmaf(w1, v1.x, fmaf(w0, v0.x, b)));
    r.y = fmaf(w2, v2.y, fmaf(w1, v1.y, fmaf(w0, v0.y, b)));
    r.z = fmaf(w2, v2.z, fmaf(w1, v1.z, fmaf(w0, v0.z, b)));
    r.w = fmaf(w2, v2.w, fmaf(w1, v1.w, fmaf(w0, v0.w, b)));
    s.x = fmaf(w2, v3.x, fmaf(w1, v2.x, fmaf(w0, v1.x, b)));
    s.y = fmaf(w2, v3.y, fmaf(w1, v2.y, fmaf(w0, v1.y, b)));
    s.z = fmaf(w2, v3.z, fmaf(w1, v2.z, fmaf(w0, v1.z, b)));
    s.w = fmaf(w2, v3.w, fmaf(w1, v2.w, fmaf(w0, v1.w, b)));

    float4* dst = reinterpret_cast<float4*>(out)
        + (size_t)plane * (unsigned)(OH * W4) + off;
    // Without a second row, s lands on the first row and r overwrites it.
    // This keeps all four loads unconditional and issued together.
    dst[second ? W4 : 0] = s;
    dst[0] = r;
}

__global__ void __launch_bounds__(256) dw_generic(
    const float* __restrict__ x, const float* __restrict__ w,
    const float* __restrict__ bias, float* __restrict__ out,
    int C, int H, int W, int OH, int OW, int K,
    int sh, int sw, int ph, int pw, int dh, int total, int has_bias)
{
    unsigned idx = blockIdx.x * 256u + threadIdx.x;
    if (idx >= (unsigned)total) return;
    unsigned t = idx / (unsigned)OW;
    int ow = (int)(idx - t * (unsigned)OW);
    unsigned plane = t / (unsigned)OH;
    int oh = (int)(t - plane * (unsigned)OH);
    int c = (int)(plane % (unsigned)C);

    float acc = has_bias ? bias[c] : 0.f;
    int iw = ow * sw - pw;
    if (iw >= 0 && iw < W) {
        for (int k = 0; k < K; ++k) {
            int ih = oh * sh - ph + k * dh;
            if (ih >= 0 && ih < H)
                acc = fmaf(w[c * K + k], x[((size_t)plane * H + ih) * W + iw], acc);
        }
    }
    out[idx] = acc;
}
"""

lib = cuda.compile(source)


class ModelNew(nn.Module):
    def __init__(self, in_channels: int, kernel_size: int, stride: int = 1, padding: int = 0, dilation: int = 1, bias: bool = False):
        super().__init__()
        self.conv2d = nn.Conv2d(in_channels, in_channels, kernel_size=(kernel_size, 1), stride=stride,
                                padding=padding, dilation=dilation, groups=in_channels, bias=bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        conv = self.conv2d
        w = conv.weight
        bias = conv.bias
        assert x.is_cuda and x.dtype == torch.float32 and w.dtype == torch.float32
        assert x.dim() in (3, 4)
        assert not isinstance(conv.padding, str)

        unbatched = x.dim() == 3
        if unbatched:
            x = x.unsqueeze(0)
        x = x.contiguous()
        w = w.contiguous()

        N, C, H, W = x.shape
        assert C == conv.in_channels
        K = conv.kernel_size[0]
        sh, sw = conv.stride
        ph, pw = conv.padding
        dh = conv.dilation[0]
        OH = (H + 2 * ph - dh * (K - 1) - 1) // sh + 1
        OW = (W + 2 * pw - 1) // sw + 1
        assert OH > 0 and OW > 0

        out = torch.empty((N, C, OH, OW), device=x.device, dtype=x.dtype)
        has_bias = 0 if bias is None else 1
        b = w if bias is None else bias.contiguous()

        if N > 0:
            if (K == 3 and sh == 1 and sw == 1 and ph == 0 and pw == 0 and dh == 1
                    and W % 4 == 0 and x.data_ptr() % 16 == 0
                    and N <= 65535 and C <= 65535 and H * W < 2 ** 31):
                W4 = W // 4
                shift = W4.bit_length() - 1 if (W4 & (W4 - 1)) == 0 else -1
                tiles = (((OH + 1) // 2) * W4 + 255) // 256
                lib.dw_fast[(tiles, C, N), 256](x, w, b, out, H, W4, shift, has_bias)
            else:
                total = N * C * OH * OW
                assert total < 2 ** 31
                lib.dw_generic[(total + 255) // 256, 256](
                    x, w, b, out, C, H, W, OH, OW, K, sh, sw, ph, pw, dh, total, has_bias)

        return out.squeeze(0) if unbatched else out
