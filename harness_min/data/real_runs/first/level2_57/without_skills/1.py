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

__device__ __forceinline__ unsigned to_tf32(float v) {
    unsigned r;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(r) : "f"(v));
    return r;
}

__device__ __forceinline__ float act(float v) {
    return fmaxf(v, 0.0f) * __saturatef(fmaf(v, 1.0f / 6.0f, 0.5f));
}

__device__ __forceinline__ void mma8(float (&c)[4], const unsigned (&a)[4],
                                     unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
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
    __shared__ float4 smem4[2 * 8 * SS / 4];
    float* sm = reinterpret_cast<float*>(smem4);

    const int lane = threadIdx.x & 31;
    const int warp = threadIdx.x >> 5;
    const int g = lane >> 2;
    const int t = lane & 3;
    const int par = warp & 1;
    const int part = warp >> 1;
    const int shift = (par && (NP % 8 == 4)) ? 4 : 0;

    int tile = blockIdx.x;
    if (tile >= total) return;
    fetch_tile(x, sm, tile);

    unsigned a[2][9][4];
    float bs[2][2];
    #pragma unroll
    for (int m = 0; m < 2; ++m) {
        #pragma unroll
        for (int h = 0; h < 2; ++h) {
            const int ch = 2 * (m * 16 + h * 8 + g) + par;
            bs[m][h] = bias[ch];
            #pragma unroll
            for (int k = 0; k < 9; ++k) {
                a[m][k][h] = to_tf32(w[ch * 72 + t * 9 + k]);
                a[m][k][h + 2] = to_tf32(w[ch * 72 + (t + 4) * 9 + k]);
            }
        }
    }

    int cur = 0;
    #pragma unroll 1
    for (; tile < total; tile += (int)gridDim.x, cur ^= 1) {
        asm volatile("cp.async.wait_group 0;" ::: "memory");
        __syncthreads();
        const int nxt = tile + (int)gridDim.x;
        if (nxt < total) fetch_tile(x, sm + (cur ^ 1) * (8 * SS), nxt);

        const int n = tile / NT;
        const int p0 = (tile - n * NT) * TILE;
        const int s0 = in_pos(max(p0 - 4, 0)) & ~3;
        const int soff = cur * (8 * SS) + t * SS - s0;
        float* ob = out + ((long long)n * 64 + 2 * g + par) * NP;
        const int first = p0 + part * (TILE / 2) - shift;
        const int last = min(first + TILE / 2, NP);

        #pragma unroll 1
        for (int base = first; base < last; base += 32) {
            float acc[2][2][2][4];  // [pixel group][channel tile][pixel parity]
            int off[2];
            #pragma unroll
            for (int u = 0; u < 2; ++u) {
                const int p = min(max(base + u * 16 + 2 * g, 0), NP - 2);
                off[u] = soff + in_pos(p);
                #pragma unroll
                for (int m = 0; m < 2; ++m) {
                    #pragma unroll
                    for (int j = 0; j < 2; ++j) {
                        acc[u][m][j][0] = bs[m][0];
                        acc[u][m][j][1] = bs[m][0];
                        acc[u][m][j][2] = bs[m][1];
                        acc[u][m][j][3] = bs[m][1];
                    }
                }
            }

            #pragma unroll
            for (int r = 0; r < 3; ++r) {
                #pragma unroll
                for (int u = 0; u < 2; ++u) {
                    const float* s = sm + off[u] + r * IW;
                    const float2 l0 = *reinterpret_cast<const float2*>(s);
                    const float2 l1 = *reinterpret_cast<const float2*>(s + 2);
                    const float2 h0 = *reinterpret_cast<const float2*>(s + 4 * SS);
                    const float2 h1 = *reinterpret_cast<const float2*>(s + 4 * SS + 2);
                    const unsigned lo[4] = {to_tf32(l0.x), to_tf32(l0.y),
                                            to_tf32(l1.x), to_tf32(l1.y)};
                    const unsigned hi[4] = {to_tf32(h0.x), to_tf32(h0.y),
                                            to_tf32(h1.x), to_tf32(h1.y)};
                    #pragma unroll
                    for (int k = 0; k < 3; ++k) {
                        #pragma unroll
                        for (int m = 0; m < 2; ++m) {
                            #pragma unroll
                            for (int j = 0; j < 2; ++j) {
                                mma8(acc[u][m][j], a[m][r * 3 + k], lo[k + j], hi[k + j]);
                            }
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
                        v.x = act(acc[u][m][0][2 * h]);
                        v.y = act(acc[u][m][1][2 * h]);
                        v.z = act(acc[u][m][0][2 * h + 1]);
                        v.w = act(acc[u][m][1][2 * h + 1]);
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
