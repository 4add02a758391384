import torch
import torch.nn as nn
from harness_min import cuda

_SRC = r"""
#define OD (ID - 2)
#define OH (IH - 2)
#define OW (IW - 2)
#define NT ((COUT + 7) / 8)
#define TILES_H ((OH + 1) / 2)
#define TILES_W ((OW + 29) / 30)
#define NCHUNK ((ID + 2) / 3)
#define ROWS 40
#define PLANE 170
#define SLICE 512
#define WSCALE 256.0f
#define KEEP 0.984375f
#define INV_S 64.0f

__device__ __forceinline__ unsigned pack2(float lo, float hi) {
    unsigned r;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(hi), "f"(lo));
    return r;
}

__device__ __forceinline__ float round_half(float a) {
    float r;
    const unsigned v = pack2(a, a);
    asm("{\n\t.reg .b16 l, h;\n\tmov.b32 {l, h}, %1;\n\tcvt.f32.f16 %0, l;\n\t}"
        : "=f"(r) : "r"(v));
    return r;
}

// Two-product compensated split, s = 1/64:  x * w ~= x1 * w1 + x2 * w2.
// x1 = fp16(x), x2 = fp16(x - (1 - s) * x1)
__device__ __forceinline__ unsigned split_x(float a) {
    return pack2(a, fmaf(-KEEP, round_half(a), a));
}

// w1 = fp16((1 - s) * w), w2 = fp16((w - w1) / s)
__device__ __forceinline__ unsigned split_w(float a) {
    const float h = round_half(a * KEEP);
    return pack2(h, (a - h) * INV_S);
}

__device__ __forceinline__ float min_nan(float a, float b) {
    float r;
    asm("min.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b));
    return r;
}

__device__ __forceinline__ void mma16(float* c, unsigned a0, unsigned a1, unsigned a2, unsigned a3,
                                      unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void mma8(float* c, unsigned a0, unsigned a1, unsigned b0) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(b0));
}

__device__ __forceinline__ const float* item_ptr(const float* x, unsigned item, int warp, int lane) {
    int tw = item % TILES_W;
    int th = (item / TILES_W) % TILES_H;
    int n = item / (TILES_W * TILES_H);
    int r = min(th * 2 + warp, IH - 1);
    int c = min(tw * 30 + lane, IW - 1);
    return x + (long long)n * (3 * ID * IH * IW) + r * IW + c;
}

__device__ __forceinline__ void load_chunk(float* v, const float* p, int chunk) {
    #pragma unroll
    for (int i = 0; i < 3; i++) {
        if (chunk * 3 + i < ID) {
            #pragma unroll
            for (int c = 0; c < 3; c++) {
                // A coherent load, so that the prefetch stays ahead of the barrier.
                asm volatile("ld.global.f32 %0, [%1];"
                             : "=f"(v[i * 3 + c])
                             : "l"(p + (c * ID + chunk * 3 + i) * (IH * IW))
                             : "memory");
            }
        }
    }
}

// Plain fp32 path for large logits and for values outside the fp16 range.
__device__ __forceinline__ float slow_min(const float* xp, const float* wp) {
    float m = __uint_as_float(0x7f800000u);
    #pragma unroll 1
    for (int d = 0; d < OD; d++) {
        float s = 0.f;
        #pragma unroll 1
        for (int k = 0; k < 27; k++) {
            const int off = ((k / 9) * ID + d + (k / 3) % 3) * (IH * IW) + (k % 3) * IW;
            s = fmaf(xp[off], wp[3 * k], s);
            s = fmaf(xp[off + 1], wp[3 * k + 1], s);
            s = fmaf(xp[off + 2], wp[3 * k + 2], s);
        }
        m = min_nan(m, s);
    }
    return m;
}

extern "C" __global__ void __launch_bounds__(128, 3) fused(const float* x, const float* w, const float* bias, float* out, int total) {
    __shared__ unsigned sx[6 * SLICE];
    __shared__ unsigned sw[NT * 8 * 81];
    __shared__ float sb[NT * 8];

    const int tid = threadIdx.x;
    const int warp = tid >> 5, lane = tid & 31;
    const int g = lane >> 2, t = lane & 3;

    float v[9];
    #pragma unroll
    for (int i = 0; i < 9; i++) v[i] = 0.f;
    const float* p = item_ptr(x, blockIdx.x, warp, lane);
    load_chunk(v, p, 0);

    {
        float wv[(NT * 8 * 81 + 127) / 128];
        #pragma unroll
        for (int k = 0; k < (NT * 8 * 81 + 127) / 128; k++) {
            const int i = k * 128 + tid;
            wv[k] = (i < COUT * 81) ? __ldg(w + i) : 0.f;
        }
        const float bv = (tid < COUT) ? __ldg(bias + tid) : __uint_as_float(0xff800000u);
        #pragma unroll
        for (int k = 0; k < (NT * 8 * 81 + 127) / 128; k++) {
            const int i = k * 128 + tid;
            const unsigned word = split_w(wv[k] * WSCALE);
            if (i < NT * 8 * 81) sw[i] = word;
        }
        if (tid < NT * 8) sb[tid] = bv;
    }
    __syncthreads();

    // One k16 step per (kd, kh = j):
    //   first word:  t<3 -> c0 at kw=t; t=3 -> c2 at kw=0
    //   second word: t<3 -> c1 at kw=t; t=3 -> c2 at kw=1
    // Leftover taps: t<3 -> c2 at kh=t, kw=2.
    unsigned bp[3][NT][3], bq[3][NT][3], bx[3][NT];
    {
        const int ilo = (t < 3) ? t : 54;
        const int ihi = (t < 3) ? t + 27 : 55;
        const int ila = 56 + 3 * min(t, 2);
        #pragma unroll
        for (int q = 0; q < NT; q++) {
            #pragma unroll
            for (int kd = 0; kd < 3; kd++) {
                const unsigned* s = sw + (q * 8 + g) * 81 + kd * 9;
                #pragma unroll
                for (int j = 0; j < 3; j++) {
                    bp[kd][q][j] = s[ilo + j * 3];
                    bq[kd][q][j] = s[ihi + j * 3];
                }
                const unsigned last = s[ila];
                bx[kd][q] = (t < 3) ? last : 0u;
            }
        }
    }

    const int lrow = warp >> 1;
    const int lcol = (warp & 1) * 16 + g;
    const int offp = lrow * ROWS + lcol + ((t < 3) ? t : 2 * PLANE);
    const int offq = lrow * ROWS + lcol + ((t < 3) ? PLANE + t : 2 * PLANE + 1);
    const int offl = lrow * ROWS + lcol + 2 * PLANE + min(t, 2) * ROWS + 2;
    const int offs = warp * ROWS + lane;

    #pragma unroll 1
    for (unsigned item = blockIdx.x; item < (unsigned)total; item += gridDim.x) {
        float acc[3][NT][4];
        float mn[NT][4];
        unsigned hist0 = 0u, hist1 = 0u;  // leftover taps of slice d-1

        #pragma unroll
        for (int ch = 0; ch < NCHUNK; ch++) {
            #pragma unroll
            for (int i = 0; i < 3; i++) {
                if (ch * 3 + i < ID) {
                    const int base = ((ch & 1) * 3 + i) * SLICE;
                    #pragma unroll
                    for (int c = 0; c < 3; c++)
                        sx[base + offs + c * PLANE] = split_x(v[i * 3 + c]);
                }
            }
            if (ch + 1 < NCHUNK) {
                load_chunk(v, p, ch + 1);
            } else {
                const unsigned next = item + gridDim.x;
                p = item_ptr(x, next < (unsigned)total ? next : item, warp, lane);
                load_chunk(v, p, 0);
            }
            __syncthreads();

            #pragma unroll
            for (int i = 0; i < 3; i++) {
                const int d = ch * 3 + i;
                if (d < ID) {
                    const int base = ((ch & 1) * 3 + i) * SLICE;
                    const unsigned l0 = sx[base + offl];
                    const unsigned l1 = sx[base + offl + 8];

                    #pragma unroll
                    for (int q = 0; q < NT; q++) {
                        #pragma unroll
                        for (int e = 0; e < 4; e++) acc[i][q][e] = 0.f;
                    }

                    if (d >= 2) {
                        // Leftover taps of kd = 1 and kd = 2 for output d-2.
                        #pragma unroll
                        for (int q = 0; q < NT; q++)
                            mma16(acc[(i + 1) % 3][q], hist0, hist1, l0, l1, bx[1][q], bx[2][q]);
                    }
                    if (d < OD) {
                        // Leftover taps of kd = 0 for output d.
                        #pragma unroll
                        for (int q = 0; q < NT; q++)
                            mma8(acc[i][q], l0, l1, bx[0][q]);
                    }
                    hist0 = l0;
                    hist1 = l1;

                    #pragma unroll
                    for (int j = 0; j < 3; j++) {
                        const unsigned a0 = sx[base + offp + j * ROWS];
                        const unsigned a1 = sx[base + offp + j * ROWS + 8];
                        const unsigned a2 = sx[base + offq + j * ROWS];
                        const unsigned a3 = sx[base + offq + j * ROWS + 8];
                        #pragma unroll
                        for (int kk = 0; kk < 3; kk++) {
                            const int kd = 2 - kk;
                            if (d - kd >= 0 && d - kd < OD) {
                                #pragma unroll
                                for (int q = 0; q < NT; q++)
                                    mma16(acc[(i + 3 - kd) % 3][q], a0, a1, a2, a3,
                                          bp[kd][q][j], bq[kd][q][j]);
                            }
                        }
                    }

                    if (d >= 2) {
                        #pragma unroll
                        for (int q = 0; q < NT; q++) {
                            #pragma unroll
                            for (int e = 0; e < 4; e++) {
                                float r = acc[(i + 1) % 3][q][e];
                                if (d == 2) mn[q][e] = r;
                                else mn[q][e] = min_nan(mn[q][e], r);
                            }
                        }
                    }
                }
            }
        }
        if (NCHUNK & 1) __syncthreads();

        const int tw = item % TILES_W;
        const int th = (item / TILES_W) % TILES_H;
        const int n = item / (TILES_W * TILES_H);
        const int oh = th * 2 + lrow;
        const int ow = tw * 30 + lcol;
        float* op = out + ((long long)n * COUT + 2 * t) * (OH * OW) + oh * OW + ow;

        #pragma unroll
        for (int h = 0; h < 2; h++) {
            const bool valid = oh < OH && lcol + 8 * h < 30 && ow + 8 * h < OW;
            float z[NT * 2];
            float chk = 0.f;
            #pragma unroll
            for (int k = 0; k < NT * 2; k++) {
                z[k] = mn[k >> 1][h * 2 + (k & 1)] * (1.0f / WSCALE);
                chk += fabsf(z[k]);
            }
            // Mean |logit| above 3, infinite or NaN: recompute in fp32.
            if (__builtin_expect(valid && __float_as_uint(chk) > __float_as_uint(6.0f * NT), 0)) {
                const float* xp = x + (long long)n * (3 * ID * IH * IW) + oh * IW + ow + 8 * h;
                #pragma unroll 1
                for (int k = 0; k < NT * 2; k++) {
                    const int co = (k >> 1) * 8 + 2 * t + (k & 1);
                    float r = 0.f;
                    if (co < COUT) r = slow_min(xp, w + co * 81);
                    #pragma unroll
                    for (int j = 0; j < NT * 2; j++) z[j] = (j == k) ? r : z[j];
                }
            }
            float mx = __uint_as_float(0xff800000u);
            #pragma unroll
            for (int k = 0; k < NT * 2; k++) {
                z[k] += sb[(k >> 1) * 8 + 2 * t + (k & 1)];
                mx = fmaxf(mx, z[k]);
            }
            mx = fmaxf(mx, __shfl_xor_sync(0xffffffffu, mx, 1));
            mx = fmaxf(mx, __shfl_xor_sync(0xffffffffu, mx, 2));
            float sum = 0.f;
            #pragma unroll
            for (int k = 0; k < NT * 2; k++) {
                z[k] = __expf(z[k] - mx);
                sum += z[k];
            }
            sum += __shfl_xor_sync(0xffffffffu, sum, 1);
            sum += __shfl_xor_sync(0xffffffffu, sum, 2);
            const float inv = __fdividef(1.f, sum);
            if (valid) {
                #pragma unroll
                for (int q = 0; q < NT; q++) {
                    #pragma unroll
                    for (int e = 0; e < 2; e++) {
                        if (COUT % 8 == 0 || q * 8 + 2 * t + e < COUT)
                            op[(q * 8 + e) * (OH * OW) + 8 * h] = z[q * 2 + e] * inv;
                    }
                }
            }
        }
    }
}
"""

_LIBS = {}


def _get_lib(d, h, w, cout):
    key = (d, h, w, cout)
    lib = _LIBS.get(key)
    if lib is None:
        head = "#define ID %d\n#define IH %d\n#define IW %d\n#define COUT %d\n" % key
        lib = cuda.compile(head + _SRC)
        _LIBS[key] = lib
    return lib


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, dim):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.dim = dim
        assert in_channels == 3 and out_channels <= 64
        assert tuple(self.conv.kernel_size) == (3, 3, 3)
        assert dim in (2, -3)
        self._slots = None

    def forward(self, x):
        assert x.is_cuda and x.dim() == 5 and x.dtype == torch.float32
        n, c, d, h, w = x.shape
        assert c == 3 and d >= 3 and h >= 3 and w >= 3
        weight = self.conv.weight
        bias = self.conv.bias
        assert weight.dtype == torch.float32
        cout = weight.shape[0]
        assert 3 * d * h * w < 2 ** 31 and cout * h * w < 2 ** 31
        x = x.contiguous()
        out = torch.empty((n, cout, h - 2, w - 2), device=x.device, dtype=torch.float32)
        total = n * ((h - 1) // 2) * ((w + 27) // 30)
        if total == 0:
            return out
        if self._slots is None:
            self._slots = 3 * torch.cuda.get_device_properties(x.device).multi_processor_count
        lib = _get_lib(d, h, w, cout)
        lib.fused[min(total, self._slots), 128](
            x, weight.detach().contiguous(), bias.detach().contiguous(), out, total
        )
        return out
