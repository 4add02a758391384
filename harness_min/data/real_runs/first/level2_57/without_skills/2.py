import torch
import torch.nn as nn
from harness_min import cuda

FAST = r"""
#define OW (IW - 2)
#define NP ((IH - 2) * OW)
#define HW (IH * IW)
#define TILE 448
#define SS 744
#define NT ((NP + 4 + TILE - 1) / TILE)

// Split two floats into packed high and packed low fp16 parts.
__device__ __forceinline__ void split2(float a, float b, unsigned& hi, unsigned& lo) {
    unsigned h, l;
    float fa, fb;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(h) : "f"(b), "f"(a));
    asm("{\n\t.reg .b16 ha, hb;\n\tmov.b32 {ha, hb}, %2;\n\t"
        "cvt.f32.f16 %0, ha;\n\tcvt.f32.f16 %1, hb;\n\t}"
        : "=f"(fa), "=f"(fb) : "r"(h));
    const float ra = a - fa;
    const float rb = b - fb;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(l) : "f"(rb), "f"(ra));
    hi = h;
    lo = l;
}

__device__ __forceinline__ float warp_max(float v) {
    #pragma unroll
    for (int d = 16; d > 0; d >>= 1) v = fmaxf(v, __shfl_xor_sync(0xffffffffu, v, d));
    return v;
}

// Power of two that brings mx into [2^14, 2^15), and its inverse.
__device__ __forceinline__ void pick_scale(float mx, float& s, float& inv) {
    const int e = min(max(__float_as_int(mx) >> 23, 15), 254);
    s = __int_as_float((268 - e) << 23);
    inv = __int_as_float((e - 14) << 23);
}

__device__ __forceinline__ float act(float v) {
    return fmaxf(v, 0.0f) * __saturatef(fmaf(v, 1.0f / 6.0f, 0.5f));
}

__device__ __forceinline__ void mma16(float (&c)[4], const unsigned (&a)[4],
                                      unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void mma8(float (&c)[4], unsigned a0, unsigned a1, unsigned b0) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(b0));
}

// Offset in an input plane of the window of flattened output pixel p.
__device__ __forceinline__ int in_pos(int p) {
    return p + 2 * (int)((unsigned)p / (unsigned)OW);
}

__device__ __forceinline__ void fetch_tile(const float* x, float* buf, int tile) {
    const int n = tile / NT;
    const int p0 = (tile - n * NT) * TILE;
    const int s0 = in_pos(max(p0 - 4, 0)) & ~3;
    const int len = in_pos(min(p0 + TILE, NP) - 1) + 2 * IW + 3 - s0;
    const float* src = x + (long long)n * (8 * HW) + s0;
    const unsigned dst = (unsigned)__cvta_generic_to_shared(buf);
    #pragma unroll
    for (int k = 0; k < 2; ++k) {
        const int i = ((int)threadIdx.x + k * 128) * 4;
        if (i < len) {
            #pragma unroll
            for (int c = 0; c < 8; ++c) {
                const unsigned d = dst + (unsigned)((c * SS + i) * 4);
                const float* s = src + c * HW + i;
                asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                             :: "r"(d), "l"(s) : "memory");
            }
        }
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
}

extern "C" __global__ void __launch_bounds__(128, 3)
conv_fast(const float* __restrict__ x, const float* __restrict__ w,
          const float* __restrict__ bias, float* __restrict__ out, int total) {
    __shared__ float4 raw4[8 * SS / 4];
    __shared__ uint4 cv4[8 * SS / 4];  // planes 0-3: high parts, 4-7: low parts
    __shared__ float red[4];
    float* raw = reinterpret_cast<float*>(raw4);
    const unsigned* cv = reinterpret_cast<const unsigned*>(cv4);

    const int lane = threadIdx.x & 31;
    const int warp = threadIdx.x >> 5;
    const int g = lane >> 2;
    const int t = lane & 3;
    const int par = warp & 1;
    const int part = warp >> 1;
    const int shift = (par && (NP % 8 == 4)) ? 4 : 0;

    int tile = blockIdx.x;
    if (tile >= total) return;
    fetch_tile(x, raw, tile);

    // Tap pairs (0,1), (3,4), (6,7), (2,5); tap 8 holds (high, low).
    unsigned ah[2][4][4], al[2][4][4], az[2][4];
    float bs[2][2];
    float winv;
    {
        float wv[2][2][18];
        float mx = 0.0f;
        #pragma unroll
        for (int m = 0; m < 2; ++m) {
            #pragma unroll
            for (int h = 0; h < 2; ++h) {
                const int ch = 2 * (m * 16 + h * 8 + g) + par;
                bs[m][h] = bias[ch];
                #pragma unroll
                for (int k = 0; k < 18; ++k) {
                    wv[m][h][k] = w[ch * 72 + t * 18 + k];
                    mx = fmaxf(mx, fabsf(wv[m][h][k]));
                }
            }
        }
        float ws;
        pick_scale(warp_max(mx), ws, winv);
        #pragma unroll
        for (int m = 0; m < 2; ++m) {
            #pragma unroll
            for (int h = 0; h < 2; ++h) {
                #pragma unroll
                for (int q = 0; q < 4; ++q) {
                    const int k0 = q < 3 ? 3 * q : 2;
                    const int k1 = q < 3 ? 3 * q + 1 : 5;
                    split2(wv[m][h][k0] * ws, wv[m][h][9 + k0] * ws,
                           ah[m][q][h], al[m][q][h]);
                    split2(wv[m][h][k1] * ws, wv[m][h][9 + k1] * ws,
                           ah[m][q][h + 2], al[m][q][h + 2]);
                }
                split2(wv[m][h][8] * ws, wv[m][h][17] * ws, az[m][h], az[m][h + 2]);
            }
        }
    }

    #pragma unroll 1
    for (; tile < total; tile += (int)gridDim.x) {
        const int n = tile / NT;
        const int p0 = (tile - n * NT) * TILE;
        const int s0 = in_pos(max(p0 - 4, 0)) & ~3;
        const int len = in_pos(min(p0 + TILE, NP) - 1) + 2 * IW + 3 - s0;

        // Each thread reads only the raw slots that it fetched itself.
        asm volatile("cp.async.wait_group 0;" ::: "memory");
        float mx = 0.0f;
        #pragma unroll
        for (int k = 0; k < 2; ++k) {
            const int i = (int)threadIdx.x + k * 128;
            if (i * 4 < len) {
                #pragma unroll
                for (int c = 0; c < 8; ++c) {
                    const float4 v = raw4[c * (SS / 4) + i];
                    mx = fmaxf(mx, fmaxf(fmaxf(fabsf(v.x), fabsf(v.y)),
                                         fmaxf(fabsf(v.z), fabsf(v.w))));
                }
            }
        }
        mx = warp_max(mx);
        if (lane == 0) red[warp] = mx;
        __syncthreads();

        float xs, xinv;
        pick_scale(fmaxf(fmaxf(red[0], red[1]), fmaxf(red[2], red[3])), xs, xinv);
        const float inv = xinv * winv;
        #pragma unroll
        for (int k = 0; k < 2; ++k) {
            const int i = (int)threadIdx.x + k * 128;
            if (i * 4 < len) {
                #pragma unroll
                for (int c = 0; c < 4; ++c) {
                    const float4 a = raw4[(2 * c) * (SS / 4) + i];
                    const float4 b = raw4[(2 * c + 1) * (SS / 4) + i];
                    uint4 hi, lo;
                    split2(a.x * xs, b.x * xs, hi.x, lo.x);
                    split2(a.y * xs, b.y * xs, hi.y, lo.y);
                    split2(a.z * xs, b.z * xs, hi.z, lo.z);
                    split2(a.w * xs, b.w * xs, hi.w, lo.w);
                    cv4[c * (SS / 4) + i] = hi;
                    cv4[(c + 4) * (SS / 4) + i] = lo;
                }
            }
        }
        __syncthreads();

        const int nxt = tile + (int)gridDim.x;
        if (nxt < total) fetch_tile(x, raw, nxt);

        const int soff = t * SS - s0;
        float* ob = out + ((long long)n * 64 + 2 * g + par) * NP;
        const int first = p0 + part * (TILE / 2) - shift;
        const int last = min(first + TILE / 2, NP);

        #pragma unroll 1
        for (int base = first; base < last; base += 32) {
            float acc[2][2][2][4];  // [pixel group][channel tile][pixel parity]
            #pragma unroll
            for (int u = 0; u < 2; ++u) {
                const int p = min(max(base + u * 16 + 2 * g, 0), NP - 2);
                const unsigned* s = cv + (soff + in_pos(p));
                #pragma unroll
                for (int m = 0; m < 2; ++m) {
                    #pragma unroll
                    for (int j = 0; j < 2; ++j) {
                        #pragma unroll
                        for (int e = 0; e < 4; ++e) acc[u][m][j][e] = 0.0f;
                    }
                }

                unsigned xh[3][4], xl[3][4];
                #pragma unroll
                for (int r = 0; r < 3; ++r) {
                    const uint2 h0 = *reinterpret_cast<const uint2*>(s + r * IW);
                    const uint2 h1 = *reinterpret_cast<const uint2*>(s + r * IW + 2);
                    const uint2 l0 = *reinterpret_cast<const uint2*>(s + r * IW + 4 * SS);
                    const uint2 l1 = *reinterpret_cast<const uint2*>(s + r * IW + 4 * SS + 2);
                    xh[r][0] = h0.x; xh[r][1] = h0.y; xh[r][2] = h1.x; xh[r][3] = h1.y;
                    xl[r][0] = l0.x; xl[r][1] = l0.y; xl[r][2] = l1.x; xl[r][3] = l1.y;

                    #pragma unroll
                    for (int z = 0; z < 3; ++z) {
                        #pragma unroll
                        for (int m = 0; m < 2; ++m) {
                            #pragma unroll
                            for (int j = 0; j < 2; ++j) {
                                if (z == 0) mma16(acc[u][m][j], ah[m][r], xl[r][j], xl[r][j + 1]);
                                if (z == 1) mma16(acc[u][m][j], al[m][r], xh[r][j], xh[r][j + 1]);
                                if (z == 2) mma16(acc[u][m][j], ah[m][r], xh[r][j], xh[r][j + 1]);
                            }
                        }
                    }
                    if (r == 1) {
                        #pragma unroll
                        for (int z = 0; z < 3; ++z) {
                            #pragma unroll
                            for (int m = 0; m < 2; ++m) {
                                #pragma unroll
                                for (int j = 0; j < 2; ++j) {
                                    if (z == 0) mma16(acc[u][m][j], ah[m][3], xl[0][j + 2], xl[1][j + 2]);
                                    if (z == 1) mma16(acc[u][m][j], al[m][3], xh[0][j + 2], xh[1][j + 2]);
                                    if (z == 2) mma16(acc[u][m][j], ah[m][3], xh[0][j + 2], xh[1][j + 2]);
                                }
                            }
                        }
                    }
                }
                #pragma unroll
                for (int z = 0; z < 2; ++z) {
                    #pragma unroll
                    for (int m = 0; m < 2; ++m) {
                        #pragma unroll
                        for (int j = 0; j < 2; ++j) {
                            if (z == 0) mma8(acc[u][m][j], az[m][0], az[m][1], xl[2][j + 2]);
                            if (z == 1) mma16(acc[u][m][j], az[m], xh[2][j + 2], xh[2][j + 2]);
                        }
                    }
                }
            }

            #pragma unroll
            for (int m = 0; m < 2; ++m) {
                #pragma unroll
                for (int h = 0; h < 2; ++h) {
                    #pragma unroll
                    for (int u = 0; u < 2; ++u) {
                        const int p = base + u * 16 + 4 * t;
                        float4 v;
                        v.x = act(fmaf(acc[u][m][0][2 * h], inv, bs[m][h]));
                        v.y = act(fmaf(acc[u][m][1][2 * h], inv, bs[m][h]));
                        v.z = act(fmaf(acc[u][m][0][2 * h + 1], inv, bs[m][h]));
                        v.w = act(fmaf(acc[u][m][1][2 * h + 1], inv, bs[m][h]));
                        if ((unsigned)p < (unsigned)NP) {
                            *reinterpret_cast<float4*>(
                                ob + p + (long long)(m * 32 + h * 16) * NP) = v;
                        }
                    }
                }
            }
        }
    }
}
"""

GENERIC = r"""
extern "C" __global__ void conv_generic(
        const float* __restrict__ x, const float* __restrict__ w,
        const float* __restrict__ bias, float* __restrict__ out,
        int N, int C, int H, int W, int O, int KH, int KW) {
    const int oh = H - KH + 1;
    const int ow = W - KW + 1;
    const long long total = (long long)N * O * oh * ow;
    const long long step = (long long)gridDim.x * blockDim.x;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < total; i += step) {
        const int col = (int)(i % ow);
        long long q = i / ow;
        const int row = (int)(q % oh);
        q /= oh;
        const int o = (int)(q % O);
        const long long n = q / O;
        float v = bias[o];
        for (int c = 0; c < C; ++c) {
            const float* xp = x + ((n * C + c) * H + row) * W + col;
            const float* wp = w + ((long long)o * C + c) * KH * KW;
            for (int r = 0; r < KH; ++r)
                for (int s = 0; s < KW; ++s)
                    v = fmaf(xp[r * W + s], wp[r * KW + s], v);
        }
        out[i] = fmaxf(v, 0.0f) * __saturatef(fmaf(v, 1.0f / 6.0f, 0.5f));
    }
}
"""

_LIBS = {}


def _fast_lib(h, w):
    key = (h, w)
    if key not in _LIBS:
        _LIBS[key] = cuda.compile("#define IH %d\n#define IW %d\n" % (h, w) + FAST)
    return _LIBS[key]


def _generic_lib():
    if "generic" not in _LIBS:
        _LIBS["generic"] = cuda.compile(GENERIC)
    return _LIBS["generic"]


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self._sms = None

    def forward(self, x):
        assert x.is_cuda and x.dtype == torch.float32 and x.dim() in (3, 4)
        unbatched = x.dim() == 3
        if unbatched:
            x = x.unsqueeze(0)
        x = x.contiguous()
        w = self.conv.weight.detach().contiguous()
        b = self.conv.bias.detach().contiguous()
        assert w.is_cuda and w.dtype == torch.float32

        N, C, H, W = x.shape
        O, CW, KH, KW = w.shape
        assert C == CW and H >= KH and W >= KW
        OH, OW = H - KH + 1, W - KW + 1
        P = OH * OW
        out = torch.empty((N, O, OH, OW), device=x.device, dtype=x.dtype)

        if out.numel() > 0:
            fast = (
                (C, O, KH, KW) == (8, 64, 3, 3)
                and W % 2 == 0
                and P % 4 == 0
                and (H * W) % 4 == 0
                and H * W < (1 << 22)
                and 451 + 2 * (451 // OW + 1) + 2 * W + 6 <= 744
            )
            if fast:
                if x.data_ptr() % 16 != 0:
                    x = x.clone()
                if self._sms is None:
                    self._sms = torch.cuda.get_device_properties(x.device).multi_processor_count
                total = N * ((P + 4 + 447) // 448)
                blocks = min(total, 3 * self._sms)
                _fast_lib(H, W).conv_fast[blocks, 128](x, w, b, out, total)
            else:
                blocks = min((out.numel() + 255) // 256, 65535)
                _generic_lib().conv_generic[blocks, 256](x, w, b, out, N, C, H, W, O, KH, KW)

        return out[0] if unbatched else out
