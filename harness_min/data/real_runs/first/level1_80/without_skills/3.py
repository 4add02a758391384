import math

import torch
import torch.nn as nn
from harness_min import cuda

_L = 272


def _lit(v):
    return "(%.9ef)" % v


def _gen16():
    # 16-point DFT with exponent sign +; swap the arguments for sign -
    lines = []

    def tmp(expr):
        name = "t%d" % len(lines)
        lines.append("    const float %s = %s;" % (name, expr))
        return name

    def rec(v):
        n = len(v)
        if n == 1:
            return v
        ev = rec(v[0::2])
        od = rec(v[1::2])
        res = [None] * n
        for k in range(n // 2):
            a, b = od[k]
            if k == 0:
                pr, pi = a, b
            elif 4 * k == n:
                pr, pi = tmp("-" + b), a
            else:
                c = _lit(math.cos(2 * math.pi * k / n))
                s = _lit(math.sin(2 * math.pi * k / n))
                pr = tmp("%s * %s - %s * %s" % (a, c, b, s))
                pi = tmp("%s * %s + %s * %s" % (a, s, b, c))
            er, ei = ev[k]
            res[k] = (tmp(er + " + " + pr), tmp(ei + " + " + pi))
            res[k + n // 2] = (tmp(er + " - " + pr), tmp(ei + " - " + pi))
        return res

    outs = rec([(tmp("re[%d]" % i), tmp("im[%d]" % i)) for i in range(16)])
    for i, (a, b) in enumerate(outs):
        lines.append("    re[%d] = %s; im[%d] = %s;" % (i, a, i, b))
    return ("__device__ __forceinline__ void dft16(float (&re)[16], float (&im)[16]) {\n"
            + "\n".join(lines) + "\n}\n")


def _gen17():
    # 17-point DFT with exponent sign +; swap the arguments for sign -
    lines = ["    const float zr = re[0], zi = im[0];", "    float ar, ai, br, bi;"]
    for j in range(1, 9):
        lines.append(
            "    const float sr{0} = re[{0}] + re[{1}], si{0} = im[{0}] + im[{1}], "
            "dr{0} = re[{0}] - re[{1}], di{0} = im[{0}] - im[{1}];".format(j, 17 - j))
    lines.append("    re[0] = zr + " + " + ".join("sr%d" % j for j in range(1, 9)) + ";")
    lines.append("    im[0] = zi + " + " + ".join("si%d" % j for j in range(1, 9)) + ";")
    for k in range(1, 9):
        lines.append("    ar = zr; ai = zi;")
        for j in range(1, 9):
            ang = 2 * math.pi * ((j * k) % 17) / 17
            c = _lit(math.cos(ang))
            s = _lit(math.sin(ang))
            lines.append("    ar = fmaf(sr{0}, {1}, ar); ai = fmaf(si{0}, {1}, ai);".format(j, c))
            if j == 1:
                lines.append("    br = dr1 * {0}; bi = di1 * {0};".format(s))
            else:
                lines.append("    br = fmaf(dr{0}, {1}, br); bi = fmaf(di{0}, {1}, bi);".format(j, s))
        lines.append("    re[{0}] = ar - bi; im[{0}] = ai + br; "
                     "re[{1}] = ar + bi; im[{1}] = ai - br;".format(k, 17 - k))
    return ("__device__ __forceinline__ void dft17(float (&re)[17], float (&im)[17]) {\n"
            + "\n".join(lines) + "\n}\n")


_SRC = r'''
#define FL 272
#define VAL (FL - (KW - 1) * DW)
#define HALO ((KH - 1) * DH)
#define HR ((HALO + 7) / 8)
#define TR (65 + 8 * HR)
#define KS (KH * 4)
#define XGUESS 6

@DFT@

__device__ __forceinline__ unsigned pack2(float lo, float hi) {
    unsigned r;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(hi), "f"(lo));
    return r;
}
__device__ __forceinline__ void unpack2(unsigned v, float& lo, float& hi) {
    asm("{\n.reg .b16 l, h;\nmov.b32 {l, h}, %2;\ncvt.f32.f16 %0, l;\ncvt.f32.f16 %1, h;\n}\n"
        : "=f"(lo), "=f"(hi) : "r"(v));
}
__device__ __forceinline__ unsigned pack4(float a, float b, float c, float d) {
    unsigned r;
    asm("{\n.reg .b16 l, h;\n"
        "cvt.rn.satfinite.e4m3x2.f32 l, %2, %1;\n"
        "cvt.rn.satfinite.e4m3x2.f32 h, %4, %3;\n"
        "mov.b32 %0, {l, h};\n}\n"
        : "=r"(r) : "f"(a), "f"(b), "f"(c), "f"(d));
    return r;
}
// h: the fp16 pair; q: the e4m3 operands of the two cross terms
__device__ __forceinline__ void split_x(float a, float b, unsigned& h, unsigned& q) {
    float ha, hb;
    h = pack2(a, b);
    unpack2(h, ha, hb);
    q = pack4(a * 0.015625f, b * 0.015625f, (a - ha) * 64.f, (b - hb) * 64.f);
}
__device__ __forceinline__ void split_w(float a, float b, unsigned& h, unsigned& q) {
    float ha, hb;
    h = pack2(a, b);
    unpack2(h, ha, hb);
    q = pack4((a - ha) * 64.f, (b - hb) * 64.f, a * 0.015625f, b * 0.015625f);
}
// power of two that puts the largest magnitude in [2^13, 2^14)
__device__ __forceinline__ int shift_any(float amax) {
    int e = (__float_as_int(amax) >> 23) & 255;
    if (e == 0 || e == 255) return 0;
    int s = 140 - e;
    return s > 116 ? 116 : s;
}
__device__ __forceinline__ int shift_w(float amax) {
    return shift_any(amax) - 3;
}
__device__ __forceinline__ int shift_x(float amax) {
    int e = (__float_as_int(amax) >> 23) & 255;
    if (e >= 132 && e <= 134) return XGUESS;
    return shift_any(amax);
}
__device__ __forceinline__ float two_to(int s) {
    return __int_as_float((127 + s) << 23);
}

// stat[0]: largest spectrum value, stat[1 + k]: largest weight of channel k; twiddle tables
__global__ void prep(const float* __restrict__ w, float* stat, float* tw) {
    __shared__ float red[8];
    const int k = blockIdx.x;
    const int tid = threadIdx.x;
    if (k >= 64) {
        int i = (k - 64) * 256 + tid;
        if (i == 0) stat[0] = 0.f;
        if (i < 2 * FL) {
            int e = i < FL ? i : ((i - FL) >> 4) * ((i - FL) & 15);
            double s, c;
            sincospi((double)e * (2.0 / 272.0), &s, &c);
            tw[2 * i] = (float)c;
            tw[2 * i + 1] = (float)s;
        }
        return;
    }
    float m = 0.f;
    if (k < COUT) {
        #pragma unroll
        for (int j = 0; j < (CIN * KH * KW + 255) / 256; j++) {
            int i = j * 256 + tid;
            if (i < CIN * KH * KW) m = fmaxf(m, fabsf(w[k * (CIN * KH * KW) + i]));
        }
    }
    #pragma unroll
    for (int o = 16; o > 0; o >>= 1) m = fmaxf(m, __shfl_xor_sync(0xffffffffu, m, o));
    if ((tid & 31) == 0) red[tid >> 5] = m;
    __syncthreads();
    if (tid == 0) {
        #pragma unroll
        for (int j = 1; j < 8; j++) m = fmaxf(m, red[j]);
        stat[1 + k] = m;
    }
}

// weight spectra -> [f][half][k step][main, correction][thread] in A-fragment order
__global__ void pack_w(const float* __restrict__ w, const float* __restrict__ stat,
                       const float* __restrict__ tw, float* __restrict__ wp) {
    __shared__ float2 st[FL];
    const int tid = threadIdx.x;
    for (int i = tid; i < FL; i += 128) st[i] = ((const float2*)tw)[i];
    int b = blockIdx.x;
    const int ks = b % KS; b /= KS;
    const int hf = b & 1;
    const int f0 = (b >> 1) * 16;
    const int k = hf * 32 + (tid >> 2);
    const int kh = ks >> 2;
    const int c = (ks & 3) * 8 + (tid & 3);
    const float sc = two_to(shift_w(stat[1 + k]));
    float u[KW], v[KW];
    #pragma unroll
    for (int j = 0; j < KW; j++) {
        u[j] = (k < COUT && c < CIN) ? w[((k * CIN + c) * KH + kh) * KW + j] * sc : 0.f;
        v[j] = (k < COUT && c + 4 < CIN) ? w[((k * CIN + c + 4) * KH + kh) * KW + j] * sc : 0.f;
    }
    __syncthreads();
    #pragma unroll 2
    for (int i = 0; i < 16; i++) {
        const int f = f0 + i;
        const int step = (f * DW) % FL;
        int e = 0;
        float ur = u[0], ui = 0.f, vr = v[0], vi = 0.f;
        #pragma unroll
        for (int j = 1; j < KW; j++) {
            e += step;
            if (e >= FL) e -= FL;
            float2 t = st[e];
            ur = fmaf(u[j], t.x, ur);
            ui = fmaf(u[j], t.y, ui);
            vr = fmaf(v[j], t.x, vr);
            vi = fmaf(v[j], t.y, vi);
        }
        uint4 h, q;
        split_w(ur, -ui, h.x, q.x);
        split_w(ui, ur, h.y, q.y);
        split_w(vr, -vi, h.z, q.z);
        split_w(vi, vr, h.w, q.w);
        uint4* dst = (uint4*)wp + ((f * 2 + hf) * KS + ks) * 256 + tid;
        dst[0] = h;
        dst[128] = q;
    }
}

// 16 channels of one padded row -> [row tile][f][64 rows][channel half][main, correction]
__device__ __forceinline__ float fwd_item(const float* __restrict__ x, float* __restrict__ xp,
                                          const float* __restrict__ tw, float2* sm, int item,
                                          float sc, int H, int W, int nseg) {
    const int tid = threadIdx.x;
    const int ch = item & 1;
    const int R = item >> 1;
    if (tid < 256) {
        const int HP = H + 2 * PH;
        const int img = R / HP;
        const int ih = R - img * HP - PH;
        const int n = img / nseg;
        const int seg = img - n * nseg;
        const int a = tid & 15;
        const int s = tid >> 4;
        const int c = ch * 16 + s;
        const bool ok = (unsigned)ih < (unsigned)H && c < CIN;
        const unsigned lim = ok ? (unsigned)W : 0u;
        const int col = seg * (2 * VAL) - PW + a;
        const float* src = x + ((((long long)n * CIN + c) * H + ih) * W + col);
        float re[17], im[17];
        #pragma unroll
        for (int m = 0; m < 17; m++) {
            re[m] = (unsigned)(col + 16 * m) < lim ? __ldg(src + 16 * m) : 0.f;
            im[m] = (unsigned)(col + VAL + 16 * m) < lim ? __ldg(src + VAL + 16 * m) : 0.f;
        }
        dft17(im, re);
        const float2* tp = (const float2*)tw + FL + a;
        #pragma unroll
        for (int q = 0; q < 17; q++) {
            float2 v;
            if (q == 0) {
                v.x = re[0];
                v.y = im[0];
            } else {
                float2 t = __ldg(tp + q * 16);
                v.x = re[q] * t.x + im[q] * t.y;
                v.y = im[q] * t.x - re[q] * t.y;
            }
            sm[s * 273 + q * 16 + a] = v;
        }
    }
    __syncthreads();
    float mx = 0.f;
    if (tid < FL) {
        const int s = tid & 15;
        const int q = tid >> 4;
        float re[16], im[16];
        #pragma unroll
        for (int a = 0; a < 16; a++) {
            float2 v = sm[s * 273 + q * 16 + a];
            re[a] = v.x;
            im[a] = v.y;
        }
        dft16(im, re);
        unsigned* dst = (unsigned*)xp + ((long long)(R >> 6) * FL + q) * 4096
                        + ((R & 63) * 64 + ch * 32 + s);
        #pragma unroll
        for (int p = 0; p < 16; p++) {
            mx = fmaxf(mx, fmaxf(fabsf(re[p]), fabsf(im[p])));
            unsigned h, l;
            split_x(re[p] * sc, im[p] * sc, h, l);
            dst[p * (17 * 4096)] = h;
            dst[p * (17 * 4096) + 16] = l;
        }
    }
    return mx;
}

__global__ void fft_fwd(const float* __restrict__ x, float* __restrict__ xp,
                        const float* __restrict__ tw, float* stat, int H, int W, int nseg) {
    __shared__ float2 sm[16 * 273];
    __shared__ float red[9];
    float m = fwd_item(x, xp, tw, sm, blockIdx.x, two_to(XGUESS), H, W, nseg);
    #pragma unroll
    for (int o = 16; o > 0; o >>= 1) m = fmaxf(m, __shfl_xor_sync(0xffffffffu, m, o));
    if ((threadIdx.x & 31) == 0) red[threadIdx.x >> 5] = m;
    __syncthreads();
    if (threadIdx.x == 0) {
        #pragma unroll
        for (int j = 1; j < 9; j++) m = fmaxf(m, red[j]);
        atomicMax((int*)stat, __float_as_int(m));
    }
}

// only does work if the guessed scale does not suit the data
__global__ void fft_redo(const float* __restrict__ x, float* __restrict__ xp,
                         const float* __restrict__ tw, const float* stat,
                         int H, int W, int nseg, int items) {
    __shared__ float2 sm[16 * 273];
    const int s = shift_x(stat[0]);
    if (s == XGUESS) return;
    #pragma unroll 1
    for (int i = blockIdx.x; i < items; i += gridDim.x) {
        fwd_item(x, xp, tw, sm, i, two_to(s), H, W, nseg);
        __syncthreads();
    }
}

__device__ __forceinline__ void wg_mma_h(float (&d)[32], const uint4& a, unsigned long long desc) {
    asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %37, 0;\n"
                 "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "
                 "{@REGS@}, {%32, %33, %34, %35}, %36, p, 1, 1, 0;\n}\n"
                 : @OUTS@
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(desc), "r"(1));
}
__device__ __forceinline__ void wg_mma_q(float (&d)[32], const uint4& a, unsigned long long desc) {
    asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %37, 0;\n"
                 "wgmma.mma_async.sync.aligned.m64n64k32.f32.e4m3.e4m3 "
                 "{@REGS@}, {%32, %33, %34, %35}, %36, p, 1, 1;\n}\n"
                 : @OUTS@
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(desc), "r"(1));
}
__device__ __forceinline__ void pin_acc(float (&d)[32]) {
    #pragma unroll
    for (int i = 0; i < 32; i++) asm volatile("" : "+f"(d[i]) :: "memory");
}
__device__ __forceinline__ void load_a(uint4 (&a)[KS], const uint4* p) {
    #pragma unroll
    for (int k = 0; k < KS; k++)
        asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a[k].x), "=r"(a[k].y), "=r"(a[k].z), "=r"(a[k].w)
                     : "l"(p + k * 256) : "memory");
}
__device__ __forceinline__ void run_pass(float (&d)[32], uint4 (&a)[KS], unsigned addr,
                                         const bool corr) {
    // no swizzle, K-major: LBO = next 16 bytes of K, SBO = next 8 rows
    const unsigned lo = ((addr & 0x3FFFFu) >> 4) | ((unsigned)TR << 16);
    pin_acc(d);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    #pragma unroll
    for (int k = 0; k < KS; k++) {
        const int plane = ((k >> 1) & 1) * 8 + (k & 1) * 2 + (corr ? 4 : 0);
        unsigned long long desc =
            (8ull << 32) | (unsigned long long)(lo + (unsigned)(plane * TR + (k >> 2) * DH));
        if (corr) wg_mma_q(d, a[k], desc);
        else wg_mma_h(d, a[k], desc);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin_acc(d);
}
__device__ __forceinline__ void stage_tile(unsigned base, const float* xp, int f, int t, int tid) {
    const uint4* src = (const uint4*)xp + (long long)(t * FL + f) * 1024 + tid;
    const unsigned dst = base + ((tid & 15) * TR + (tid >> 4)) * 16;
    #pragma unroll
    for (int j = 0; j < 8 + HR; j++) {
        const int off = j < 8 ? j * 128 : FL * 1024 + (j - 8) * 128;
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                     :: "r"(dst + j * 128), "l"(src + off) : "memory");
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
}
__device__ __forceinline__ void stage_wait() {
    asm volatile("cp.async.wait_group 0;" ::: "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
}

// per frequency: a vertical complex convolution, with the weights held in registers
__global__ void freq_gemm(const float* __restrict__ xp, const float* __restrict__ wp,
                          const float* __restrict__ stat, float* __restrict__ y,
                          int T, int per) {
    __shared__ __align__(128) uint4 sm[2 * 16 * TR];
    const int tid = threadIdx.x;
    const int hf = blockIdx.x & 1;
    int it = (blockIdx.x >> 1) * per;
    const int end = (it + per < FL * T) ? it + per : FL * T;
    if (it >= end) return;
    unsigned sb;
    asm("{\n.reg .u64 t;\ncvta.to.shared.u64 t, %1;\ncvt.u32.u64 %0, t;\n}\n"
        : "=r"(sb) : "l"((void*)sm));
    int f = it / T;
    int t = it - f * T;
    stage_tile(sb + (it & 1) * (16 * TR * 16), xp, f, t, tid);
    const float sx = two_to(-shift_x(stat[0]));
    const float sw = two_to(-shift_w(stat[1 + hf * 32 + (tid >> 2)])) * (1.f / 272.f);
    const int yoff = (hf * 4 + (tid >> 5)) * 256 + (tid & 31);
    stage_wait();

    #pragma unroll 1
    while (it < end) {
        uint4 ah[KS], aq[KS];
        const uint4* wk = (const uint4*)wp + (f * 2 + hf) * (KS * 256) + tid;
        load_a(aq, wk + 128);
        load_a(ah, wk);
        const int stop = ((f + 1) * T < end) ? (f + 1) * T : end;
        #pragma unroll 1
        do {
            if (it + 1 < end) {
                const bool wrap = t + 1 == T;
                stage_tile(sb + ((it + 1) & 1) * (16 * TR * 16), xp,
                           wrap ? f + 1 : f, wrap ? 0 : t + 1, tid);
            }
            {
                int tp = t + 2;
                int fp = f;
                if (tp >= T) {
                    tp -= T;
                    fp++;
                }
                if (tid == 0 && it + 2 < end && tp < T) {
                    const uint4* p = (const uint4*)xp + (long long)(tp * FL + fp) * 1024;
                    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
                                 :: "l"(p), "r"(16384) : "memory");
#if HR > 0
                    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
                                 :: "l"(p + FL * 1024), "r"(HR * 2048) : "memory");
#endif
                }
                __syncwarp();
            }
            float d[32];
            #pragma unroll
            for (int i = 0; i < 32; i++) d[i] = 0.f;
            const unsigned base = sb + (it & 1) * (16 * TR * 16);
            // small cross terms first, then the main product
            run_pass(d, aq, base, true);
            run_pass(d, ah, base, false);
            stage_wait();
            float4* dst = (float4*)y + (long long)(t * FL + f) * 2048 + yoff;
            #pragma unroll
            for (int j = 0; j < 8; j++) {
                float4 v;
                v.x = d[4 * j] * sw * sx;
                v.y = d[4 * j + 2] * sw * sx;
                v.z = d[4 * j + 1] * sw * sx;
                v.w = d[4 * j + 3] * sw * sx;
                dst[j * 32] = v;
            }
            it++;
            t++;
        } while (it < stop);
        f++;
        t = 0;
    }
}

// one block: 2 output channels x 8 rows
__global__ void fft_inv(const float* __restrict__ y, const float* __restrict__ tw,
                        const float* __restrict__ bias, float* __restrict__ out,
                        int HP, int OH, int OW, int nseg, int rows) {
    __shared__ float2 sm[16 * 273];
    const int tid = threadIdx.x;
    const int tile = blockIdx.x >> 8;
    const int u = blockIdx.x & 255;
    const int R0 = tile * 64 + ((u >> 2) & 7) * 8;
    const int k0 = (u >> 5) * 8 + (u & 3) * 2;
    if (R0 >= rows || k0 >= COUT) return;
    if (tid < FL) {
        const int s = tid & 15;
        const int q = tid >> 4;
        const float2* src = (const float2*)y + ((long long)tile * FL + q) * 4096 + (u * 16 + s);
        float re[16], im[16];
        #pragma unroll
        for (int p = 0; p < 16; p++) {
            float2 v = src[p * (17 * 4096)];
            re[p] = v.x;
            im[p] = v.y;
        }
        dft16(re, im);
        #pragma unroll
        for (int a = 0; a < 16; a++) {
            float2 v;
            v.x = re[a];
            v.y = im[a];
            sm[s * 273 + q * 16 + a] = v;
        }
    }
    __syncthreads();
    if (tid >= 256) return;
    const int a = tid & 15;
    const int s = tid >> 4;
    const int R = R0 + (s & 7);
    const int k = k0 + (s >> 3);
    const int img = R / HP;
    const int oh = R - img * HP;
    if (R >= rows || oh >= OH || k >= COUT) return;
    const int n = img / nseg;
    const int col = (img - n * nseg) * (2 * VAL) + a;
    const float2* tp = (const float2*)tw + FL + a;
    float re[17], im[17];
    #pragma unroll
    for (int q = 0; q < 17; q++) {
        float2 v = sm[s * 273 + q * 16 + a];
        if (q == 0) {
            re[0] = v.x;
            im[0] = v.y;
        } else {
            float2 t = __ldg(tp + q * 16);
            re[q] = v.x * t.x - v.y * t.y;
            im[q] = v.x * t.y + v.y * t.x;
        }
    }
#if HASB
    const float bv = bias[k];
    re[0] += bv;
    im[0] += bv;
#endif
    dft17(re, im);
    float* dst = out + ((((long long)n * COUT + k) * OH + oh) * OW + col);
    const int left = OW - col;
    #pragma unroll
    for (int m = 0; m < 17; m++) {
        if (16 * m < VAL) {
            const bool ok = (16 * m + 15 < VAL) || (16 * m + a < VAL);
            if (ok && 16 * m < left) dst[16 * m] = re[m];
            if (ok && VAL + 16 * m < left) dst[VAL + 16 * m] = im[m];
        }
    }
}
'''
_SRC = _SRC.replace("@DFT@", _gen16() + _gen17())
_SRC = _SRC.replace("@REGS@", ", ".join("%" + str(i) for i in range(32)))
_SRC = _SRC.replace("@OUTS@", ", ".join('"+f"(d[' + str(i) + '])' for i in range(32)))

# for layer sizes that the FFT path does not cover
_DIRECT = r'''
__global__ void conv_direct(const float* __restrict__ x, const float* __restrict__ w,
                            const float* __restrict__ bias, float* __restrict__ out,
                            int N, int H, int W, int OH, int OW) {
    const long long i = (long long)blockIdx.x * 256 + threadIdx.x;
    if (i >= (long long)N * COUT * OH * OW) return;
    long long r = i;
    const int ow = (int)(r % OW); r /= OW;
    const int oh = (int)(r % OH); r /= OH;
    const int k = (int)(r % COUT);
    const long long n = r / COUT;
    float acc = HASB ? bias[k] : 0.f;
    for (int c = 0; c < CIN; c++) {
        const float* xc = x + (n * CIN + c) * H * W;
        const float* wc = w + ((long long)k * CIN + c) * (KH * KW);
        float part = 0.f;
        for (int kh = 0; kh < KH; kh++) {
            const int ih = oh - PH + kh * DH;
            if ((unsigned)ih >= (unsigned)H) continue;
            for (int kw = 0; kw < KW; kw++) {
                const int iw = ow - PW + kw * DW;
                if ((unsigned)iw < (unsigned)W)
                    part = fmaf(xc[(long long)ih * W + iw], wc[kh * KW + kw], part);
            }
        }
        acc += part;
    }
    out[i] = acc;
}
'''

_LIBS = {}


def _get_lib(cfg, use_fft):
    key = (cfg, use_fft)
    if key not in _LIBS:
        names = ("CIN", "COUT", "KH", "KW", "PH", "PW", "DH", "DW", "HASB")
        head = "".join("#define %s %d\n" % (k, v) for k, v in zip(names, cfg))
        _LIBS[key] = cuda.compile(head + (_SRC if use_fft else _DIRECT))
    return _LIBS[key]


class ModelNew(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel_size: tuple, stride: int = 1, padding: tuple = (0, 0), dilation: tuple = (1, 1), bias: bool = False):
        super().__init__()
        self.conv2d = nn.Conv2d(in_channels, out_channels, kernel_size, stride=stride, padding=padding, dilation=dilation, bias=bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        conv = self.conv2d
        assert x.is_cuda and x.dim() in (3, 4)
        assert x.dtype in (torch.float32, torch.float16, torch.bfloat16)
        assert not isinstance(conv.padding, str)
        dtype = x.dtype
        unbatched = x.dim() == 3
        if unbatched:
            x = x.unsqueeze(0)
        x = x.detach().float().contiguous()
        w = conv.weight.detach().float().contiguous()
        K, C, KH, KW = w.shape
        N, Cx, H, W = x.shape
        PH, PW = conv.padding
        DH, DW = conv.dilation
        SH, SW = conv.stride
        halo = DH * (KH - 1)
        span = DW * (KW - 1)
        HP = H + 2 * PH
        OH = HP - halo
        OW = W + 2 * PW - span
        assert Cx == C and N > 0 and OH > 0 and OW > 0

        has_b = conv.bias is not None
        b = conv.bias.detach().float().contiguous() if has_b else w
        use_fft = C <= 32 and K <= 64 and KH <= 5 and KW <= 9 and halo <= 24 and span <= 128
        lib = _get_lib((C, K, KH, KW, PH, PW, DH, DW, int(has_b)), use_fft)

        dev = x.device
        out = torch.empty((N, K, OH, OW), device=dev, dtype=torch.float32)

        if use_fft:
            cols = 2 * (_L - span)  # outputs per complex FFT
            nseg = (OW + cols - 1) // cols
            rows = N * nseg * HP
            assert rows < 2 ** 26
            T = (rows - halo + 63) // 64
            ks = KH * 4
            stat = torch.empty(128, device=dev, dtype=torch.float32)
            tw = torch.empty(4 * _L, device=dev, dtype=torch.float32)
            wp = torch.empty(_L * 2 * ks * 1024, device=dev, dtype=torch.float32)
            xp = torch.empty((T + 1) * _L * 4096, device=dev, dtype=torch.float32)
            y = torch.empty(T * _L * 8192, device=dev, dtype=torch.float32)
            sms = torch.cuda.get_device_properties(dev).multi_processor_count
            items = 2 * rows
            per = (_L * T + sms - 1) // sms

            lib.prep[67, 256](w, stat, tw)
            lib.pack_w[17 * 2 * ks, 128](w, stat, tw, wp)
            lib.fft_fwd[items, 288](x, xp, tw, stat, H, W, nseg)
            lib.fft_redo[min(items, 2 * sms), 288](x, xp, tw, stat, H, W, nseg, items)
            lib.freq_gemm[2 * sms, 128](xp, wp, stat, y, T, per)
            lib.fft_inv[T * 256, 288](y, tw, b, out, HP, OH, OW, nseg, rows - halo)
        else:
            blocks = (out.numel() + 255) // 256
            assert blocks < 2 ** 31
            lib.conv_direct[blocks, 256](x, w, b, out, N, H, W, OH, OW)

        if SH != 1 or SW != 1:
            out = out[:, :, ::SH, ::SW].contiguous()
        if unbatched:
            out = out.squeeze(0)
        return out.to(dtype)
