import torch
import torch.nn as nn
import triton
import triton.language as tl
from harness_min import cuda

_SRC = r'''
#define OH (IH - 2)
#define OW (IW - 2)
#define HW (IH * IW)
#define TC ((OH * IW + 127) / 128)
#define NT ((TC + STEPS - 1) / STEPS)
#define HC ((2 * IW + 2 + 127) / 128)
// Ring of 1024 pixels, a mirror of its first 32, and a zero pixel.
#define TS 1064
#define ZERO_PIX 1056
#define LO_BYTES (TS * 16)
#define FULLM 0xffffffffu
#define L2E 1.4426950408889634f
#define DEV static __device__ __forceinline__

struct __attribute__((aligned(16))) U4 { unsigned x, y, z, w; };

DEV unsigned pack2(float lo, float hi) {
    unsigned r;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(hi), "f"(lo));
    return r;
}
// What is left of (a, b) after their fp16 rounding h.
DEV unsigned rest2(float a, float b, unsigned h) {
    float fa, fb;
    asm("{ .reg .b16 ha, hb; mov.b32 {ha, hb}, %2; cvt.f32.f16 %0, ha; cvt.f32.f16 %1, hb; }"
        : "=f"(fa), "=f"(fb) : "r"(h));
    return pack2(a - fa, b - fb);
}
DEV float f_tanh(float x) { float r; asm("tanh.approx.f32 %0, %1;" : "=f"(r) : "f"(x)); return r; }
DEV float f_ex2(float x) { float r; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x)); return r; }
DEV float f_lg2(float x) { float r; asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x)); return r; }

DEV float warp_max(float m) {
    #pragma unroll
    for (int o = 16; o > 0; o >>= 1) m = fmaxf(m, __shfl_xor_sync(FULLM, m, o));
    return m;
}

DEV void get_scale(float m, float& sc, float& inv) {
    int e = (__float_as_int(m) >> 23) & 255;
    e = e < 40 ? 40 : (e > 254 ? 254 : e);
    sc = __int_as_float((267 - e) << 23);
    inv = __int_as_float((e - 13) << 23);
}

DEV unsigned smem_addr(const U4* p) {
    unsigned base;
    asm("{ .reg .u64 t; cvta.to.shared.u64 t, %1; cvt.u32.u64 %0, t; }" : "=r"(base) : "l"(p));
    return base;
}

// The 8 channels of pixel p.
DEV void fetch(const float* xn, int p, int pend, float (&v)[8]) {
    #pragma unroll
    for (int c = 0; c < 8; c++) v[c] = 0.f;
    if (p < pend) {
        const float* q = xn + p;
        #pragma unroll
        for (int c = 0; c < 8; c++)
            asm volatile("ld.global.nc.f32 %0, [%1];" : "=f"(v[c]) : "l"(q + c * HW));
    }
}

DEV float max8(float m, const float (&v)[8]) {
    #pragma unroll
    for (int c = 0; c < 8; c++) m = fmaxf(m, fabsf(v[c]));
    return m;
}

// Puts this thread's pixel of a chunk in the ring, as scaled fp16.
DEV void stage(U4* tile, int chunk, const float (&v)[8], float sc, const bool split) {
    const int i = (chunk & 7) * 128 + threadIdx.x;
    float f[8];
    #pragma unroll
    for (int c = 0; c < 8; c++) f[c] = v[c] * sc;
    U4 u;
    u.x = pack2(f[0], f[1]);
    u.y = pack2(f[2], f[3]);
    u.z = pack2(f[4], f[5]);
    u.w = pack2(f[6], f[7]);
    tile[i] = u;
    if (i < 32) tile[1024 + i] = u;
    if (split) {
        U4 l;
        l.x = rest2(f[0], f[1], u.x);
        l.y = rest2(f[2], f[3], u.y);
        l.z = rest2(f[4], f[5], u.z);
        l.w = rest2(f[6], f[7], u.w);
        tile[TS + i] = l;
        if (i < 32) tile[TS + 1024 + i] = l;
    }
}

// Stages chunks 0..HC-1 and leaves chunk HC in v. Returns the staged maximum.
DEV float start_ring(const float* xn, int p0, int pend, U4* tile, float sc,
                     const bool split, float (&v)[8]) {
    float h[HC][8];
    const int p = p0 + (int)threadIdx.x;
    #pragma unroll
    for (int k = 0; k < HC; k++) fetch(xn, p + k * 128, pend, h[k]);
    fetch(xn, p + HC * 128, pend, v);
    float m = 0.f;
    #pragma unroll
    for (int k = 0; k < HC; k++) {
        m = max8(m, h[k]);
        stage(tile, k, h[k], sc, split);
    }
    return m;
}

DEV void load_w(const float* wp, int lane, unsigned (&w)[72]) {
    const U4* p = (const U4*)wp;
    #pragma unroll
    for (int q = 0; q < 18; q++) {
        U4 u = p[q * 32 + lane];
        w[4 * q] = u.x; w[4 * q + 1] = u.y; w[4 * q + 2] = u.z; w[4 * q + 3] = u.w;
    }
}

DEV unsigned tap_off(int tap) {
    const int tid = threadIdx.x;
    return 16 * ((tid & 96) + (tid & 7) + (tap / 3) * IW + tap % 3);
}
DEV unsigned ring_addr(unsigned base, unsigned off, int step) {
    return base + ((off + (unsigned)step * 2048u) & 16383u);
}

DEV void ldm4(unsigned a, unsigned& r0, unsigned& r1, unsigned& r2, unsigned& r3) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
        : "=r"(r0), "=r"(r1), "=r"(r2), "=r"(r3) : "r"(a) : "memory");
}
DEV void lds4(unsigned a, unsigned& r0, unsigned& r1, unsigned& r2, unsigned& r3) {
    asm volatile("ld.volatile.shared.v4.u32 {%0,%1,%2,%3}, [%4];"
        : "=r"(r0), "=r"(r1), "=r"(r2), "=r"(r3) : "r"(a) : "memory");
}
DEV void mma16(float (&c)[4], unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
DEV void mma8(float (&c)[4], unsigned a0, unsigned a1, unsigned b0) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(b0));
}

// Taps 0..7 of one product: 64 channels x 8 pixels.
DEV void taps8(const unsigned (&w)[72], const unsigned (&b)[8], float (&c)[4][4]) {
    #pragma unroll
    for (int i = 0; i < 4; i++) {
        #pragma unroll
        for (int m = 0; m < 4; m++) {
            mma16(c[m], w[m * 16 + i * 4], w[m * 16 + i * 4 + 1],
                  w[m * 16 + i * 4 + 2], w[m * 16 + i * 4 + 3], b[2 * i], b[2 * i + 1]);
        }
    }
}

DEV void conv8(unsigned a0, unsigned a1, unsigned a2, const unsigned (&w)[72], float (&c)[4][4]) {
    unsigned b[8], b8;
    ldm4(a0, b[0], b[1], b[2], b[3]);
    ldm4(a1, b[4], b[5], b[6], b[7]);
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
        : "=r"(b8) : "r"(a2) : "memory");
    #pragma unroll
    for (int m = 0; m < 4; m++) { c[m][0] = 0.f; c[m][1] = 0.f; c[m][2] = 0.f; c[m][3] = 0.f; }
    taps8(w, b, c);
    #pragma unroll
    for (int m = 0; m < 4; m++) mma8(c[m], w[64 + 2 * m], w[65 + 2 * m], b8);
}

// hi*lo + lo*hi + hi*hi. a2 points at the hi ring in lanes 0..15 and at the lo ring in the rest.
// wl is this lane's shared address of the weights' low parts.
DEV void conv8_split(unsigned a0, unsigned a1, unsigned a2, const unsigned (&w)[72],
                     unsigned wl, float (&c)[4][4]) {
    unsigned l[8], b[8], e0, e1, e2, e3;
    ldm4(a0 + LO_BYTES, l[0], l[1], l[2], l[3]);
    ldm4(a1 + LO_BYTES, l[4], l[5], l[6], l[7]);
    #pragma unroll
    for (int m = 0; m < 4; m++) { c[m][0] = 0.f; c[m][1] = 0.f; c[m][2] = 0.f; c[m][3] = 0.f; }
    taps8(w, l, c);
    ldm4(a0, b[0], b[1], b[2], b[3]);
    ldm4(a1, b[4], b[5], b[6], b[7]);
    #pragma unroll
    for (int i = 0; i < 4; i++) {
        #pragma unroll
        for (int m = 0; m < 4; m++) {
            unsigned u0, u1, u2, u3;
            lds4(wl + (m * 4 + i) * 512, u0, u1, u2, u3);
            mma16(c[m], u0, u1, u2, u3, b[2 * i], b[2 * i + 1]);
        }
    }
    ldm4(a2, e0, e1, e2, e3);
    taps8(w, b, c);
    #pragma unroll
    for (int k = 0; k < 2; k++) {
        unsigned u0, u1, u2, u3;
        lds4(wl + (16 + k) * 512, u0, u1, u2, u3);
        mma16(c[2 * k], w[64 + 4 * k], w[65 + 4 * k], u0, u1, e0, e1);
        mma16(c[2 * k + 1], w[66 + 4 * k], w[67 + 4 * k], u2, u3, e0, e1);
    }
    #pragma unroll
    for (int m = 0; m < 4; m++) mma8(c[m], w[64 + 2 * m], w[65 + 2 * m], e2);
}

// (y + hardswish(tanh(norm(y)))) * log2(e)
DEV float act(float y, float a, float b, float sl, float d) {
    float th = f_tanh(fmaf(y, a, b));
    return fmaf(th, fmaf(th, L2E / 6.f, L2E * 0.5f), fmaf(y, sl, d));
}

DEV void put(float* on, unsigned p, float res) {
    unsigned h = p / IW, col = p % IW;
    if (h < OH && col < OW) on[h * OW + col] = res * 0.6931471805599453f;
}

extern "C" __global__ void prep_k(const float* __restrict__ w, float* __restrict__ wp) {
    __shared__ float sw[4608];
    __shared__ float red[8];
    const int tid = threadIdx.x;
    float mx = 0.f;
    #pragma unroll
    for (int i = 0; i < 18; i++) {
        float v = w[i * 256 + tid];
        sw[i * 256 + tid] = v;
        mx = fmaxf(mx, fabsf(v));
    }
    mx = warp_max(mx);
    if ((tid & 31) == 0) red[tid >> 5] = mx;
    __syncthreads();
    #pragma unroll
    for (int i = 0; i < 8; i++) mx = fmaxf(mx, red[i]);
    float sc, inv;
    get_scale(mx, sc, inv);
    if (blockIdx.x == 9) {
        // Each output channel's weight norm.
        float q = 0.f;
        #pragma unroll
        for (int i = 0; i < 18; i++) {
            float v = sw[tid * 18 + i] * sc;
            q = fmaf(v, v, q);
        }
        q += __shfl_xor_sync(FULLM, q, 1);
        q += __shfl_xor_sync(FULLM, q, 2);
        if ((tid & 3) == 0) wp[4612 + (tid >> 2)] = sqrtf(q) * inv;
        if (tid == 0) wp[4608] = inv;
        return;
    }
    int idx = blockIdx.x * 256 + tid;
    int lane = (idx >> 2) & 31;
    int r = (idx >> 7) * 4 + (idx & 3);
    int m = r < 64 ? (r >> 4) : ((r - 64) >> 1);
    int tap = r < 64 ? ((r & 15) >> 1) : 8;
    int ch = 16 * m + 8 * (r & 1) + (lane >> 2);
    int o = ch * 72 + (lane & 3) * 18 + tap;
    float a = sw[o] * sc, b = sw[o + 9] * sc;
    unsigned h = pack2(a, b);
    ((unsigned*)wp)[idx] = h;
    ((unsigned*)wp)[2304 + idx] = rest2(a, b, h);
}

extern "C" __global__ void __launch_bounds__(128, 3)
stats_k(const float* __restrict__ x, const float* wp, float* __restrict__ part,
        float* __restrict__ xmax) {
    __shared__ U4 tile[TS];
    __shared__ float red[4];
    __shared__ float ps[4][128];
    const int tid = threadIdx.x, lane = tid & 31, warp = tid >> 5;
    const int g = lane >> 2, t = lane & 3;
    const int n = blockIdx.x / NT;
    const int first = (blockIdx.x % NT) * STEPS;
    const int steps = TC - first < STEPS ? TC - first : STEPS;
    const int p0 = first * 128;
    int pend = p0 + steps * 128 + 2 * IW + 2;
    if (pend > HW) pend = HW;
    const float* xn = x + (long long)n * 8 * HW;
    if (tid == 0) {
        U4 z;
        z.x = 0u; z.y = 0u; z.z = 0u; z.w = 0u;
        tile[ZERO_PIX] = z;
    }
    const float winv = wp[4608];
    unsigned w[72];
    load_w(wp, lane, w);
    const unsigned base = smem_addr(tile);
    const unsigned za = base + ZERO_PIX * 16;
    const unsigned o0 = tap_off(lane >> 3), o1 = tap_off(4 + (lane >> 3)), o2 = tap_off(8);

    float S[8], Q[8];
    float sc = 1.f, inv = 1.f, m = 0.f;
    // The first pass is unscaled. It is redone with a scale if the strip does not suit fp16's range.
    #pragma unroll 1
    for (int pass = 0; pass < 2; pass++) {
        float v[8];
        m = start_ring(xn, p0, pend, tile, sc, false, v);
        #pragma unroll
        for (int j = 0; j < 8; j++) { S[j] = 0.f; Q[j] = 0.f; }
        #pragma unroll 1
        for (int k = 0; k < steps; k++) {
            m = max8(m, v);
            stage(tile, k + HC, v, sc, false);
            fetch(xn, p0 + (k + HC + 1) * 128 + tid, pend, v);
            const int pf = p0 + (k + HC + 3) * 128 + (tid & 15) * 8;
            if (pf < pend)
                asm volatile("prefetch.global.L2 [%0];" :: "l"(xn + (tid >> 4) * HW + pf));
            __syncthreads();
            const unsigned a0 = ring_addr(base, o0, k);
            const unsigned a1 = ring_addr(base, o1, k);
            const unsigned a2 = ring_addr(base, o2, k);
            const unsigned pb = p0 + k * 128 + warp * 32 + (lane & 7);
            #pragma unroll
            for (int i = 0; i < 4; i++) {
                // Pixels outside the output read zeros.
                const unsigned p = pb + 8 * i;
                const bool ok = (p < OH * IW) && (p % IW < OW);
                float c[4][4];
                conv8(ok ? a0 + i * 128 : za, ok ? a1 + i * 128 : za, ok ? a2 + i * 128 : za, w, c);
                #pragma unroll
                for (int j = 0; j < 8; j++) {
                    #pragma unroll
                    for (int e = 0; e < 2; e++) {
                        float y = c[j >> 1][(j & 1) * 2 + e];
                        S[j] += y;
                        Q[j] = fmaf(y, y, Q[j]);
                    }
                }
            }
        }
        m = warp_max(m);
        if (lane == 0) red[warp] = m;
        __syncthreads();
        m = fmaxf(fmaxf(red[0], red[1]), fmaxf(red[2], red[3]));
        if (pass == 1 || m == 0.f || (m >= 0.0625f && m <= 16384.f)) break;
        get_scale(m, sc, inv);
    }
    const float s = inv * winv;
    #pragma unroll
    for (int j = 0; j < 8; j++) {
        float a = S[j], b = Q[j];
        a += __shfl_xor_sync(FULLM, a, 1);
        b += __shfl_xor_sync(FULLM, b, 1);
        a += __shfl_xor_sync(FULLM, a, 2);
        b += __shfl_xor_sync(FULLM, b, 2);
        if (t == 0) {
            ps[warp][8 * j + g] = a * s;
            ps[warp][64 + 8 * j + g] = (b * s) * s;
        }
    }
    __syncthreads();
    part[(long long)blockIdx.x * 128 + tid] = (ps[0][tid] + ps[1][tid]) + (ps[2][tid] + ps[3][tid]);
    if (tid == 0) xmax[blockIdx.x] = m;
}

extern "C" __global__ void __launch_bounds__(128, 3)
final_k(const float* __restrict__ x, const float* wp, const float* __restrict__ part,
        const float* __restrict__ xmax, const float* __restrict__ bias,
        const float* __restrict__ gamma, const float* __restrict__ beta,
        float* __restrict__ out) {
    __shared__ U4 tile[2 * TS];
    __shared__ U4 swl[576];
    __shared__ float st[128];
    __shared__ float sb[64], sA[64], sB[64], sK[64];
    const int tid = threadIdx.x, lane = tid & 31, warp = tid >> 5;
    const int g = lane >> 2, t = lane & 3;
    const int n = blockIdx.x / NT;
    const int first = (blockIdx.x % NT) * STEPS;
    const int steps = TC - first < STEPS ? TC - first : STEPS;
    const int p0 = first * 128;
    int pend = p0 + steps * 128 + 2 * IW + 2;
    if (pend > HW) pend = HW;
    const float* xn = x + (long long)n * 8 * HW;

    const float bi = bias[tid & 63], ga = gamma[tid & 63], be = beta[tid & 63];
    const float winv = wp[4608], wn = wp[4612 + (tid & 63)];
    const float xm = xmax[blockIdx.x];
    float tot = 0.f;
    #pragma unroll 4
    for (int i = 0; i < NT; i++) tot += part[((long long)n * NT + i) * 128 + tid];
    float sc, inv;
    get_scale(xm, sc, inv);
    const float s = inv * winv;
    st[tid] = tot * (1.f / (float)(OH * OW));
    if (tid < 64) sb[tid] = bi;
    __syncthreads();
    if (tid < 64) {
        int c0 = (tid / CPG) * CPG;
        float mean = 0.f, var = 0.f;
        #pragma unroll 4
        for (int i = 0; i < CPG; i++) mean += st[c0 + i] + sb[c0 + i];
        mean *= 1.f / (float)CPG;
        #pragma unroll 4
        for (int i = 0; i < CPG; i++) {
            float mc = st[c0 + i];
            float d = mc + (sb[c0 + i] - mean);
            var += fmaxf(st[64 + c0 + i] - mc * mc, 0.f) + d * d;
        }
        float a = rsqrtf(var * (1.f / (float)CPG) + GN_EPS) * ga;
        sA[tid] = a * s;
        sB[tid] = (bi - mean) * a + be;
        // One fp16 product's error in this channel is proportional to amp, and to err after
        // the activation. Small amp and bias also keep the softmax flat and exp in range.
        float amp = xm * wn;
        float err = amp * (1.f + 0.6f * fabsf(a));
        bool good = amp <= 0.9f && fabsf(bi) <= 0.5f && err <= 5.f;
        sK[tid] = good ? err * err : 1e9f;
    }
    __syncthreads();
    float ks = sK[lane] + sK[lane + 32];
    #pragma unroll
    for (int o = 16; o > 0; o >>= 1) ks += __shfl_xor_sync(FULLM, ks, o);
    const bool single = __all_sync(FULLM, ks <= 64.f * 2.6f * 2.6f);

    const float sl = s * L2E;
    const unsigned base = smem_addr(tile);
    const unsigned o0 = tap_off(lane >> 3), o1 = tap_off(4 + (lane >> 3)), o2 = tap_off(8);
    const int odd = g & 1;
    float* on = out + (long long)n * (OH * OW);
    const unsigned pout = p0 + warp * 32 + 8 * (g >> 1) + 2 * t + odd;

    if (single) {
        float v[8];
        start_ring(xn, p0, pend, tile, sc, false, v);
        unsigned w[72];
        load_w(wp, lane, w);
        float A[8], B[8], D[8];
        #pragma unroll
        for (int j = 0; j < 8; j++) {
            A[j] = sA[8 * j + g];
            B[j] = sB[8 * j + g];
            D[j] = sb[8 * j + g] * L2E;
        }
        #pragma unroll 1
        for (int k = 0; k < steps; k++) {
            stage(tile, k + HC, v, sc, false);
            fetch(xn, p0 + (k + HC + 1) * 128 + tid, pend, v);
            __syncthreads();
            const unsigned a0 = ring_addr(base, o0, k);
            const unsigned a1 = ring_addr(base, o1, k);
            const unsigned a2 = ring_addr(base, o2, k);
            float r[4];
            #pragma unroll
            for (int i = 0; i < 4; i++) {
                float c[4][4];
                conv8(a0 + i * 128, a1 + i * 128, a2 + i * 128, w, c);
                float s0 = 0.f, s1 = 0.f;
                #pragma unroll
                for (int j = 0; j < 8; j++) {
                    float e0 = f_ex2(act(c[j >> 1][(j & 1) * 2], A[j], B[j], sl, D[j]));
                    float e1 = f_ex2(act(c[j >> 1][(j & 1) * 2 + 1], A[j], B[j], sl, D[j]));
                    s0 = j == 0 ? e0 : s0 + e0;
                    s1 = j == 0 ? e1 : s1 + e1;
                }
                r[i] = (odd ? s1 : s0) + __shfl_xor_sync(FULLM, odd ? s0 : s1, 4);
            }
            // Transposing reduction: each lane ends with one of the warp's 32 pixels.
            const bool b1 = (g & 2) != 0, b2 = (g & 4) != 0;
            float u0 = (b1 ? r[1] : r[0]) + __shfl_xor_sync(FULLM, b1 ? r[0] : r[1], 8);
            float u1 = (b1 ? r[3] : r[2]) + __shfl_xor_sync(FULLM, b1 ? r[2] : r[3], 8);
            float z = (b2 ? u1 : u0) + __shfl_xor_sync(FULLM, b2 ? u0 : u1, 16);
            put(on, pout + k * 128, f_lg2(z));
        }
    } else {
        for (int i = tid; i < 576; i += 128) swl[i] = ((const U4*)wp)[576 + i];
        float v[8];
        start_ring(xn, p0, pend, tile, sc, true, v);
        unsigned w[72];
        load_w(wp, lane, w);
        const unsigned wl = smem_addr(swl) + lane * 16;
        const volatile float* vA = sA + g;
        const volatile float* vB = sB + g;
        const volatile float* vD = sb + g;
        #pragma unroll 1
        for (int k = 0; k < steps; k++) {
            stage(tile, k + HC, v, sc, true);
            fetch(xn, p0 + (k + HC + 1) * 128 + tid, pend, v);
            __syncthreads();
            const unsigned a0 = ring_addr(base, o0, k);
            const unsigned a1 = ring_addr(base, o1, k);
            const unsigned a2 = ring_addr(base, o2, k) + (lane >> 4) * LO_BYTES;
            float res = 0.f;
            #pragma unroll 1
            for (int i = 0; i < 4; i++) {
                float c[4][4];
                conv8_split(a0 + i * 128, a1 + i * 128, a2 + i * 128, w, wl, c);
                float y[8][2];
                #pragma unroll
                for (int j = 0; j < 8; j++) {
                    const float a = vA[8 * j];
                    const float b = vB[8 * j];
                    const float d = vD[8 * j] * L2E;
                    y[j][0] = act(c[j >> 1][(j & 1) * 2], a, b, sl, d);
                    y[j][1] = act(c[j >> 1][(j & 1) * 2 + 1], a, b, sl, d);
                }
                #pragma unroll
                for (int e = 0; e < 2; e++) {
                    float m = y[0][e];
                    #pragma unroll
                    for (int j = 1; j < 8; j++) m = fmaxf(m, y[j][e]);
                    m = fmaxf(m, __shfl_xor_sync(FULLM, m, 4));
                    m = fmaxf(m, __shfl_xor_sync(FULLM, m, 8));
                    m = fmaxf(m, __shfl_xor_sync(FULLM, m, 16));
                    float z = 0.f;
                    #pragma unroll
                    for (int j = 0; j < 8; j++) z += f_ex2(y[j][e] - m);
                    z += __shfl_xor_sync(FULLM, z, 4);
                    z += __shfl_xor_sync(FULLM, z, 8);
                    z += __shfl_xor_sync(FULLM, z, 16);
                    if (g == 2 * i + e) res = m + f_lg2(z);
                }
            }
            put(on, pout + k * 128, res);
        }
    }
}
'''

_LIBS = {}


def _get_lib(H, W, steps, cpg, eps):
    key = (H, W, steps, cpg, eps)
    lib = _LIBS.get(key)
    if lib is None:
        head = ("#define IH %d\n#define IW %d\n#define STEPS %d\n"
                "#define CPG %d\n#define GN_EPS %.9ef\n") % key
        lib = cuda.compile(head + _SRC)
        _LIBS[key] = lib
    return lib


@triton.jit
def _generic_epilogue(y_ptr, mean_ptr, var_ptr, g_ptr, b_ptr, out_ptr, P, C, G, CPG, NB, eps,
                      BC: tl.constexpr, BP: tl.constexpr):
    pid = tl.program_id(0)
    n = (pid // NB).to(tl.int64)
    p = (pid % NB) * BP + tl.arange(0, BP)
    c = tl.arange(0, BC)
    cm = c < C
    pm = p < P
    y = tl.load(y_ptr + (n * C + c[:, None]) * P + p[None, :],
                mask=cm[:, None] & pm[None, :], other=0.0)
    mean = tl.load(mean_ptr + n * G + c // CPG, mask=cm, other=0.0)
    var = tl.load(var_ptr + n * G + c // CPG, mask=cm, other=1.0)
    a = tl.load(g_ptr + c, mask=cm, other=0.0) / tl.sqrt(var + eps)
    b = tl.load(b_ptr + c, mask=cm, other=0.0)
    z = (y - mean[:, None]) * a[:, None] + b[:, None]
    t = 2.0 / (1.0 + tl.exp(-2.0 * z)) - 1.0
    v = y + t * (t + 3.0) * (1.0 / 6.0)
    v = tl.where(cm[:, None], v, float("-inf"))
    m = tl.max(v, axis=0)
    r = m + tl.log(tl.sum(tl.exp(v - m[None, :]), axis=0))
    tl.store(out_ptr + n * P + p, r, mask=pm)


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, groups, eps=1e-5):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.group_norm = nn.GroupNorm(groups, out_channels, eps=eps)

    def forward(self, x):
        assert x.is_cuda and x.dim() == 4 and x.dtype == torch.float32
        x = x.detach().contiguous()
        N, CI, H, W = x.shape
        conv, gn = self.conv, self.group_norm
        w = conv.weight.detach().contiguous()
        assert w.dtype == torch.float32
        C, WI, KH, KW = w.shape
        assert N > 0 and CI == WI and H >= KH and W >= KW
        G = gn.num_groups
        gamma = gn.weight.detach().contiguous()
        beta = gn.bias.detach().contiguous()
        OH, OW = H - KH + 1, W - KW + 1
        out = torch.empty((N, 1, OH, OW), device=x.device, dtype=torch.float32)

        # W <= 383: the halo and two more chunks must fit in the 8-chunk ring.
        if (C, CI, KH, KW) == (64, 8, 3, 3) and W <= 383 and H * W < (1 << 24) and OH * OW >= 16:
            chunks = (OH * W + 127) // 128
            strips = max(1, min(chunks, 396 // N))  # one wave of 3 blocks on each of 132 SMs
            steps = min(64, (chunks + strips - 1) // strips)
            blocks = N * ((chunks + steps - 1) // steps)
            lib = _get_lib(int(H), int(W), int(steps), C // G, float(gn.eps))
            wp = torch.empty(4676, device=x.device, dtype=torch.float32)
            part = torch.empty(blocks * 128, device=x.device, dtype=torch.float32)
            xmax = torch.empty(blocks, device=x.device, dtype=torch.float32)
            bias = conv.bias.detach().contiguous()
            lib.prep_k[10, 256](w, wp)
            lib.stats_k[blocks, 128](x, wp, part, xmax)
            lib.final_k[blocks, 128](x, wp, part, xmax, bias, gamma, beta, out)
            return out

        assert C <= 4096
        y = conv(x).detach().contiguous()
        var, mean = torch.var_mean(y.view(N, G, -1), dim=2, unbiased=False)
        P = OH * OW
        BC = triton.next_power_of_2(C)
        BP = max(2, min(256, 4096 // BC))
        NB = triton.cdiv(P, BP)
        _generic_epilogue[(N * NB,)](y, mean.contiguous(), var.contiguous(), gamma, beta, out,
                                     P, C, G, C // G, NB, float(gn.eps), BC=BC, BP=BP)
        return out
