import torch
import torch.nn as nn
from harness_min import cuda

SOURCE = r"""
extern "C" __global__ void __launch_bounds__(128, 7)
dw37(const float* __restrict__ x, const float* __restrict__ w,
     const float* __restrict__ b, float* __restrict__ y,
     int C, int H, int W, int tiles, int has_bias)
{
    __shared__ __align__(128) float4 s4[1024 + 8];
    __shared__ __align__(128) float so[3552];
    __shared__ __align__(8) unsigned long long bar;
    const int t = threadIdx.x;
    const unsigned plane = blockIdx.x / (unsigned)tiles;
    const int r0 = (int)(blockIdx.x - plane * (unsigned)tiles) * 14;
    const int OH = H - 2, OW = W - 6;
    const int rows = min(14, OH - r0);
    const int W4 = W >> 2;

    const unsigned ba = (unsigned)__cvta_generic_to_shared(&bar);
    if (t == 0) {
        const float* src = x + ((long long)plane * H + r0) * W;
        const unsigned bytes = (unsigned)((rows + 2) * W) * 4u;
        const unsigned sa = (unsigned)__cvta_generic_to_shared(s4);
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(ba) : "memory");
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     :: "r"(ba), "r"(bytes) : "memory");
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                     :: "r"(sa), "l"(src), "r"(bytes), "r"(ba) : "memory");
    }

    const int c = (int)(plane % (unsigned)C);
    float wt[21];
    #pragma unroll
    for (int k = 0; k < 21; ++k) wt[k] = __ldg(w + c * 21 + k);
    const float bv = has_bias ? __ldg(b + c) : 0.0f;

    const long long g0 = ((long long)plane * OH + r0) * OW;
    const int shift = (int)(g0 & 31);
    const int tx = t & 63;
    const int rb = (t >> 6) * 7;
    const int col = tx * 4;

    __syncthreads();
    unsigned done;
    do {
        asm volatile("{\n\t.reg .pred p;\n\t"
                     "mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;\n\t"
                     "selp.u32 %0, 1, 0, p;\n\t}"
                     : "=r"(done) : "r"(ba) : "memory");
    } while (!done);

    float acc[7][4];
    #pragma unroll
    for (int r = 0; r < 7; ++r) {
        #pragma unroll
        for (int j = 0; j < 4; ++j) acc[r][j] = bv;
    }

    // Slots outside the loaded strip only feed outputs that are discarded.
    #pragma unroll
    for (int i = 0; i < 9; ++i) {
        const float4* p = s4 + (rb + i) * W4 + tx;
        const float4 a0 = p[0];
        const float4 a1 = p[1];
        const float4 a2 = p[2];
        const float v[10] = {a0.x, a0.y, a0.z, a0.w, a1.x, a1.y, a1.z, a1.w, a2.x, a2.y};
        #pragma unroll
        for (int kh = 0; kh < 3; ++kh) {
            const int r = i - kh;
            if (r >= 0 && r < 7) {
                #pragma unroll
                for (int kw = 0; kw < 7; ++kw) {
                    #pragma unroll
                    for (int j = 0; j < 4; ++j)
                        acc[r][j] = fmaf(v[j + kw], wt[kh * 7 + kw], acc[r][j]);
                }
            }
        }
    }

    // Repack so that shared offsets match global 128-byte lines.
    #pragma unroll
    for (int r = 0; r < 7; ++r) {
        float2* q = reinterpret_cast<float2*>(so + shift + (rb + r) * OW + col);
        if (col < OW) q[0] = make_float2(acc[r][0], acc[r][1]);
        if (col + 2 < OW) q[1] = make_float2(acc[r][2], acc[r][3]);
    }
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();

    // Whole lines [lo, hi) leave in one bulk store; two warps write the ends.
    float* dst = y + (g0 - shift);
    const int end = shift + rows * OW;   // at most 30 + 3500
    const int lo = min((shift + 31) & ~31, end);
    const int hi = max(lo, end & ~31);
    const int warp = t >> 5, lane = t & 31;
    if (t == 0) {
        if (hi > lo) {
            const unsigned oa = (unsigned)__cvta_generic_to_shared(so + lo);
            const unsigned bytes = (unsigned)(hi - lo) * 4u;
            asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                         :: "l"(dst + lo), "r"(oa), "r"(bytes) : "memory");
            asm volatile("cp.async.bulk.commit_group;" ::: "memory");
            asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
        }
    } else if (warp == 1) {
        const int e = shift + lane;
        if (e < lo) dst[e] = so[e];
    } else if (warp == 2) {
        const int e = hi + lane;
        if (e < end) dst[e] = so[e];
    }
}

extern "C" __global__ void
dwgen(const float* __restrict__ x, const float* __restrict__ w,
      const float* __restrict__ b, float* __restrict__ y,
      int C, int H, int W, int OH, int OW, int KH, int KW,
      int SH, int SW, int PH, int PW, int DH, int DW, int tiles, int has_bias)
{
    const unsigned plane = blockIdx.x / (unsigned)tiles;
    const int o = (int)(blockIdx.x - plane * (unsigned)tiles) * 256 + threadIdx.x;
    if (o >= OH * OW) return;
    const int oh = o / OW;
    const int ow = o - oh * OW;
    const int c = (int)(plane % (unsigned)C);
    const float* xp = x + (long long)plane * H * W;
    const float* wp = w + (long long)c * KH * KW;
    float acc = has_bias ? b[c] : 0.0f;
    for (int kh = 0; kh < KH; ++kh) {
        const int ih = oh * SH - PH + kh * DH;
        if (ih < 0 || ih >= H) continue;
        for (int kw = 0; kw < KW; ++kw) {
            const int iw = ow * SW - PW + kw * DW;
            if (iw >= 0 && iw < W)
                acc = fmaf(xp[(long long)ih * W + iw], wp[kh * KW + kw], acc);
        }
    }
    y[(long long)plane * OH * OW + o] = acc;
}
"""

lib = cuda.compile(SOURCE)


class ModelNew(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel_size_h: int, kernel_size_w: int, stride_h: int = 1, stride_w: int = 1, padding_h: int = 0, padding_w: int = 0, dilation_h: int = 1, dilation_w: int = 1, groups: int = 1, bias: bool = False):
        super().__init__()
        # Holds the parameters only.
        self.conv2d = nn.Conv2d(in_channels, in_channels, (kernel_size_h, kernel_size_w), stride=(stride_h, stride_w), padding=(padding_h, padding_w), dilation=(dilation_h, dilation_w), groups=in_channels, bias=bias)
        self.geom = (kernel_size_h, kernel_size_w, stride_h, stride_w, padding_h, padding_w, dilation_h, dilation_w)
        self.fast = self.geom == (3, 7, 1, 1, 0, 0, 1, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        conv = self.conv2d
        w = conv.weight.detach().contiguous()
        assert x.is_cuda and x.dtype == torch.float32 and w.dtype == torch.float32
        assert x.dim() in (3, 4)
        unbatched = x.dim() == 3
        if unbatched:
            x = x.unsqueeze(0)
        x = x.contiguous()
        N, C, H, W = x.shape
        assert C == w.shape[0]
        KH, KW, SH, SW, PH, PW, DH, DW = self.geom
        OH = (H + 2 * PH - DH * (KH - 1) - 1) // SH + 1
        OW = (W + 2 * PW - DW * (KW - 1) - 1) // SW + 1
        assert OH > 0 and OW > 0 and OH * OW < 2 ** 31 - 256
        has_bias = 0 if conv.bias is None else 1
        b = conv.bias.detach().contiguous() if has_bias else w
        y = torch.empty((N, C, OH, OW), device=x.device, dtype=x.dtype)
        if N > 0:
            if self.fast and W % 4 == 0 and W <= 256 and x.data_ptr() % 16 == 0:
                tiles = (OH + 13) // 14
                blocks = N * C * tiles
                assert blocks < 2 ** 31
                lib.dw37[blocks, 128](x, w, b, y, C, H, W, tiles, has_bias)
            else:
                tiles = (OH * OW + 255) // 256
                blocks = N * C * tiles
                assert blocks < 2 ** 31
                lib.dwgen[blocks, 256](x, w, b, y, C, H, W, OH, OW, KH, KW,
                                       SH, SW, PH, PW, DH, DW, tiles, has_bias)
        return y.squeeze(0) if unbatched else y
