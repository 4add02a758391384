import torch
import torch.nn as nn
import triton
import triton.language as tl
from harness_min import cuda


_SRC = r'''
constexpr int kCK = kCP / 16;
constexpr int kSTEPS = 6 * kCK;
constexpr int kUNITS = 520;            // 16-byte units per step: 130 pixels x 4
constexpr int kSTAGE = kUNITS * 16;
constexpr int kYW = kTW * 128;
constexpr int kYP = kTH * 4 * kYW;
constexpr int kOP = kOH * kOW;
constexpr int kNT = kXT * 2;

__device__ __forceinline__ float half_to_f(unsigned short h) {
    float f;
    asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"(h));
    return f;
}

__device__ __forceinline__ unsigned short f_to_half(float f) {
    unsigned short h;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(f));
    return h;
}

__device__ __forceinline__ void split2(float a, float b, unsigned& hi, unsigned& lo) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(hi) : "f"(b), "f"(a));
    float ra = a - half_to_f((unsigned short)(hi & 0xffffu));
    float rb = b - half_to_f((unsigned short)(hi >> 16));
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(lo) : "f"(rb), "f"(ra));
}

// Input transform (scaled by 1/4), written in tensor-core fragment order.
__global__ void __launch_bounds__(544, 2) pack_input(const float* X, float* V) {
    const int tid = threadIdx.x;
    if (tid >= kUNITS) return;
    const int ck = blockIdx.x % kCK;
    const int xt = blockIdx.x / kCK;
    const int tx = xt % kTW;
    const int ty = (xt / kTW) % kTH;
    const int n = xt / (kTW * kTH);
    const int t = tid & 3;
    const int pix = tid >> 2;
    const int col = tx * 128 + pix;
    const int c0 = ck * 16 + t * 4;
    const float* src = X + (((long long)n * kC + c0) * kH + ty * 4) * kW + col;
    float d[4][6];
    #pragma unroll
    for (int c = 0; c < 4; ++c) {
        #pragma unroll
        for (int r = 0; r < 6; ++r) {
            const bool ok = (col < kW) && (c0 + c < kC) && (ty * 4 + r < kH);
            d[c][r] = ok ? __ldg(src + ((long long)c * kH + r) * kW) : 0.0f;
        }
    }
    float v[6][4];
    #pragma unroll
    for (int c = 0; c < 4; ++c) {
        const float d0 = d[c][0], d1 = d[c][1], d2 = d[c][2];
        const float d3 = d[c][3], d4 = d[c][4], d5 = d[c][5];
        const float p = 0.25f * d4 - d2;
        const float q = 0.25f * d3 - d1;
        const float e = 0.25f * (d4 - d2);
        const float f = 0.5f * (d3 - d1);
        v[0][c] = p + q;
        v[1][c] = p - q;
        v[2][c] = e + f;
        v[3][c] = e - f;
        v[4][c] = (d0 - d2) + e;
        v[5][c] = (d1 - d3) + 0.25f * (d5 - d3);
    }
    const int j = pix & 7;
    const int unit = (j < 2 ? 68 * j : 64 * j + 8) + (pix >> 3) * 4 + t;
    uint4* dst = reinterpret_cast<uint4*>(V) + ((long long)xt * kSTEPS + ck) * kUNITS + unit;
    #pragma unroll
    for (int ph = 0; ph < 6; ++ph) {
        uint4 o;
        split2(v[ph][0], v[ph][1], o.x, o.z);
        split2(v[ph][2], v[ph][3], o.y, o.w);
        dst[ph * kCK * kUNITS] = o;
    }
}

// Weight transform, one block per (padded) output channel.
__global__ void pack_weight(const float* Wt, float* U, float* WS) {
    __shared__ float red[4];
    const int co = blockIdx.x;
    const int tid = threadIdx.x;
    const float* w = Wt + (long long)co * kC * 9;
    float m = 1e-20f;
    if (co < kCO) {
        for (int i = tid; i < kC * 9; i += 128) m = fmaxf(m, fabsf(w[i]));
    }
    for (int o = 16; o > 0; o >>= 1) m = fmaxf(m, __shfl_xor_sync(0xffffffffu, m, o));
    if ((tid & 31) == 0) red[tid >> 5] = m;
    __syncthreads();
    m = fmaxf(fmaxf(red[0], red[1]), fmaxf(red[2], red[3]));
    const int ex = (__float_as_int(m) >> 23) & 255;
    const float up = __int_as_float((262 - ex) << 23);
    if (tid == 0) WS[co] = 4.0f * __int_as_float((ex - 8) << 23);
    unsigned short* out = reinterpret_cast<unsigned short*>(U);
    const int cb = co >> 6, wc = (co >> 4) & 3, r = co & 15;
    for (int i = tid; i < kCP * 3; i += 128) {
        const int c = i / 3, kw = i % 3;
        float g0 = 0.0f, g1 = 0.0f, g2 = 0.0f;
        if (co < kCO && c < kC) {
            g0 = w[c * 9 + kw] * up;
            g1 = w[c * 9 + 3 + kw] * up;
            g2 = w[c * 9 + 6 + kw] * up;
        }
        float u[6];
        u[0] = -(g0 + g2 + g1) / 6.0f;
        u[1] = -(g0 + g2 - g1) / 6.0f;
        u[2] = (g0 + 4.0f * g2 + 2.0f * g1) / 24.0f;
        u[3] = (g0 + 4.0f * g2 - 2.0f * g1) / 24.0f;
        u[4] = 0.25f * g0;
        u[5] = g2;
        const int ln = (r & 7) * 4 + ((c & 15) >> 2);
        const int rg = (r >> 3) + 2 * ((c >> 1) & 1);
        #pragma unroll
        for (int ph = 0; ph < 6; ++ph) {
            const long long st = (long long)cb * kSTEPS + ph * kCK + (c >> 4);
            const long long idx = (((st * 4 + wc) * 6 + kw * 2) * 32 + ln) * 8 + rg * 2 + (c & 1);
            const unsigned short hi = f_to_half(u[ph]);
            out[idx] = hi;
            out[idx + 256] = f_to_half(u[ph] - half_to_f(hi));
        }
    }
}

struct Pipe {
    const uint4* pp;   // next input step to copy
    const uint4* wb;   // this lane's weights
    int ps, px, ws;
    unsigned rd, wr, cur, nxt, prv;
};

__device__ __forceinline__ void copy16(unsigned dst, const uint4* src) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(dst), "l"(src) : "memory");
}

__device__ __forceinline__ void issue_stage(Pipe& s, unsigned slot) {
    if (s.px < kXT) {
        const unsigned d = s.wr + slot;
        copy16(d, s.pp);
        copy16(d + 4096, s.pp + 256);
        if (threadIdx.x < 8) copy16(d + 8192, s.pp + 512);
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
    s.pp += kUNITS;
    s.ps += 1;
    if (s.ps == kSTEPS) {
        s.ps = 0;
        s.px += kGX;
        s.pp += (long long)(kGX - 1) * kSTEPS * kUNITS;
    }
}

__device__ __forceinline__ void load_b(uint4& v, unsigned base, int f) {
    const int j = f & 7;
    const unsigned addr = base + ((j < 2 ? 68 * j : 64 * j + 8) + (f >> 3) * 4) * 16;
    asm volatile("ld.shared.v4.u32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "r"(addr) : "memory");
}

__device__ __forceinline__ void load_a(uint4& v, const uint4* p) {
    asm volatile("ld.global.ca.v4.u32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(p) : "memory");
}

__device__ __forceinline__ void mma16(float (&c)[4], const uint4& a, unsigned b0, unsigned b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

template <int J0, int TAP>
__device__ __forceinline__ void mma_group(float (&acc)[8][4], uint4 (&a)[6], uint4 (&b)[10]) {
    #pragma unroll
    for (int j = J0; j < J0 + 4; ++j) mma16(acc[j], a[2 * TAP + 1], b[j + TAP].x, b[j + TAP].y);
    #pragma unroll
    for (int j = J0; j < J0 + 4; ++j) mma16(acc[j], a[2 * TAP], b[j + TAP].z, b[j + TAP].w);
    #pragma unroll
    for (int j = J0; j < J0 + 4; ++j) mma16(acc[j], a[2 * TAP], b[j + TAP].x, b[j + TAP].y);
}

__device__ __forceinline__ void run_step(float (&acc)[8][4], uint4 (&a)[6], uint4 (&an)[6],
                                         uint4 (&b)[10], Pipe& s) {
    asm volatile("cp.async.wait_group 2;" ::: "memory");
    __syncthreads();
    s.ws = (s.ws + 1 == kSTEPS) ? 0 : s.ws + 1;
    const uint4* wn = s.wb + s.ws * 768;
    const unsigned pc = s.rd + s.cur;
    const unsigned pn = s.rd + s.nxt;

    load_b(b[4], pc, 4);
    load_b(b[5], pc, 5);
    load_a(an[0], wn);
    load_a(an[1], wn + 32);
    mma_group<0, 0>(acc, a, b);
    load_b(b[6], pc, 6);
    load_b(b[7], pc, 7);
    load_a(an[2], wn + 64);
    load_a(an[3], wn + 96);
    mma_group<0, 1>(acc, a, b);
    load_b(b[8], pc, 8);
    load_a(an[4], wn + 128);
    load_a(an[5], wn + 160);
    mma_group<0, 2>(acc, a, b);
    load_b(b[9], pc, 9);
    issue_stage(s, s.prv);
    mma_group<4, 0>(acc, a, b);
    load_b(b[0], pn, 0);
    load_b(b[1], pn, 1);
    mma_group<4, 1>(acc, a, b);
    load_b(b[2], pn, 2);
    load_b(b[3], pn, 3);
    mma_group<4, 2>(acc, a, b);

    s.prv = s.cur;
    s.cur = s.nxt;
    s.nxt = (s.nxt == 4u * kSTAGE) ? 0u : s.nxt + kSTAGE;
}

__device__ __forceinline__ void run_phase(float (&acc)[8][4], uint4 (&a0)[6], uint4 (&a1)[6],
                                          uint4 (&b)[10], Pipe& s) {
    #pragma unroll 1
    for (int i = 0; i < kCK / 2; ++i) {
        run_step(acc, a0, a1, b, s);
        run_step(acc, a1, a0, b, s);
    }
}

__device__ __forceinline__ void clear_acc(float (&acc)[8][4]) {
    #pragma unroll
    for (int j = 0; j < 8; ++j) {
        #pragma unroll
        for (int e = 0; e < 4; ++e) acc[j][e] = 0.0f;
    }
}

__device__ __forceinline__ float mish_f(float v) {
    float e, r;
    const float z = fminf(v, 20.0f) * 1.4426950408889634f;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(e) : "f"(z));
    const float q = e * (e + 2.0f);
    const float den = q + 2.0f;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(den));
    return v * (q * r);
}

__device__ __forceinline__ void emit_row(float (&acc)[8][4], float* dst, int nvalid,
                                         float (&sc)[2], float (&bi)[2],
                                         float (&s1)[2], float (&s2)[2]) {
    #pragma unroll
    for (int h = 0; h < 2; ++h) {
        float t1 = 0.0f, t2 = 0.0f;
        #pragma unroll
        for (int q = 0; q < 4; ++q) {
            float y[4];
            #pragma unroll
            for (int e = 0; e < 4; ++e) {
                const int i = q * 4 + e;
                const float m = mish_f(fmaf(acc[i & 7][2 * h + (i >> 3)], sc[h], bi[h]));
                y[e] = (i < nvalid) ? m : 0.0f;
                t1 += y[e];
                t2 = fmaf(y[e], y[e], t2);
            }
            *reinterpret_cast<float4*>(dst + (long long)h * 8 * kYP + q * 16) =
                make_float4(y[0], y[1], y[2], y[3]);
        }
        s1[h] += t1;
        s2[h] += t2;
    }
}

// A tile is 64 channels x 4 rows x 128 columns; a warp has 16 channels x 4 rows x 64 columns.
__global__ void __launch_bounds__(256, 1) wino_conv(const float* V, const float* U, const float* WS, const float* Bias, float* Y, float* S1, float* S2) {
    __shared__ uint4 ring[5 * kUNITS];
    const int tid = threadIdx.x;
    const int lane = tid & 31;
    const int wc = (tid >> 5) & 3;
    const int wp = tid >> 7;
    const int cb = blockIdx.x % kNCB;
    const int x0 = blockIdx.x / kNCB;
    const int co = cb * 64 + wc * 16 + (lane >> 2);
    const int t = lane & 3;

    Pipe s;
    const unsigned sb = (unsigned)__cvta_generic_to_shared(ring);
    s.pp = reinterpret_cast<const uint4*>(V) + (long long)x0 * kSTEPS * kUNITS + tid;
    s.wb = reinterpret_cast<const uint4*>(U) + (long long)cb * kSTEPS * 768 + wc * 192 + lane;
    s.ps = 0;
    s.px = x0;
    s.ws = 0;
    s.rd = sb + (wp * 32 + lane) * 16;
    s.wr = sb + tid * 16;
    s.cur = 0;
    s.nxt = kSTAGE;
    s.prv = 4 * kSTAGE;

    #pragma unroll
    for (int i = 0; i < 4; ++i) issue_stage(s, i * kSTAGE);

    uint4 a0[6], a1[6], b[10];
    #pragma unroll
    for (int i = 0; i < 6; ++i) load_a(a0[i], s.wb + i * 32);

    float sc[2], bi[2];
    #pragma unroll
    for (int h = 0; h < 2; ++h) {
        sc[h] = WS[co + 8 * h];
        bi[h] = (co + 8 * h < kCO) ? Bias[co + 8 * h] : 0.0f;
    }

    // Stagger the blocks so that their output bursts do not coincide.
    if (kXT >= 16 * kGX) {
        const long long until = clock64() + (long long)x0 * (22000 / kGX);
        while (clock64() < until) { }
    }

    asm volatile("cp.async.wait_group 3;" ::: "memory");
    __syncthreads();
    #pragma unroll
    for (int f = 0; f < 4; ++f) load_b(b[f], s.rd, f);

    #pragma unroll 1
    for (int xt = x0; xt < kXT; xt += kGX) {
        float r0[8][4], r1[8][4], r2[8][4], r3[8][4];
        clear_acc(r0);
        run_phase(r0, a0, a1, b, s);
        clear_acc(r1);
        run_phase(r1, a0, a1, b, s);
        clear_acc(r2);
        run_phase(r2, a0, a1, b, s);
        clear_acc(r3);
        run_phase(r3, a0, a1, b, s);
        #pragma unroll
        for (int j = 0; j < 8; ++j) {
            #pragma unroll
            for (int e = 0; e < 4; ++e) {
                const float p = r0[j][e] + r1[j][e];
                const float m = r0[j][e] - r1[j][e];
                const float pp = r2[j][e] + r3[j][e];
                const float mm = r2[j][e] - r3[j][e];
                r0[j][e] = p + pp;
                r1[j][e] = fmaf(2.0f, mm, m);
                r2[j][e] = fmaf(4.0f, pp, p);
                r3[j][e] = fmaf(8.0f, mm, m);
            }
        }

        const int tx = xt % kTW;
        const int row = ((xt / kTW) % kTH) * 4;
        const int n = xt / (kTW * kTH);
        const int nvalid = kOW - (tx * 128 + wp * 64 + t * 16);
        float* dst = Y + ((long long)n * (kNCB * 64) + co) * kYP
                       + (row * kYW + tx * 128 + wp * 64 + t * 4);
        float s1[2] = {0.0f, 0.0f};
        float s2[2] = {0.0f, 0.0f};

        if (row + 1 < kOH) emit_row(r1, dst + kYW, nvalid, sc, bi, s1, s2);
        if (row + 2 < kOH) emit_row(r2, dst + 2 * kYW, nvalid, sc, bi, s1, s2);
        run_phase(r0, a0, a1, b, s);
        emit_row(r0, dst, nvalid, sc, bi, s1, s2);
        run_phase(r3, a0, a1, b, s);
        if (row + 3 < kOH) emit_row(r3, dst + 3 * kYW, nvalid, sc, bi, s1, s2);

        #pragma unroll
        for (int h = 0; h < 2; ++h) {
            float u = s1[h], v = s2[h];
            u += __shfl_xor_sync(0xffffffffu, u, 1);
            v += __shfl_xor_sync(0xffffffffu, v, 1);
            u += __shfl_xor_sync(0xffffffffu, u, 2);
            v += __shfl_xor_sync(0xffffffffu, v, 2);
            if (t == 0) {
                const int slot = (co + 8 * h) * kNT + xt * 2 + wp;
                S1[slot] = u;
                S2[slot] = v;
            }
        }
    }
    asm volatile("cp.async.wait_group 0;" ::: "memory");
}

// Where output element i of a plane lives in the intermediate.
__device__ __forceinline__ unsigned y_offset(unsigned i) {
    const unsigned row = i / (unsigned)kOW;
    const unsigned col = i - row * (unsigned)kOW;
    return row * (unsigned)kYW + (col & ~60u) + ((col & 12u) << 2) + ((col >> 2) & 12u);
}

__global__ void apply_norm(const float* Y, const float* AB, float* Out) {
    const unsigned plane = blockIdx.x / (unsigned)kNB;
    const unsigned base = (blockIdx.x % (unsigned)kNB) * 2048u;
    const unsigned c = plane % (unsigned)kCO;
    const unsigned n = plane / (unsigned)kCO;
    const float* src = Y + ((long long)n * (kNCB * 64) + c) * kYP;
    float* dst = Out + (long long)plane * kOP;
    const float scale = __ldg(AB + 2 * c);
    const float shift = __ldg(AB + 2 * c + 1);
    if (kOW % 2 == 0 && kOP % 4 == 0) {
        float2 u[4], v[4];
        #pragma unroll
        for (int k = 0; k < 4; ++k) {
            unsigned i = base + k * 512 + threadIdx.x * 4;
            if (i >= (unsigned)kOP) i = base;
            u[k] = __ldg(reinterpret_cast<const float2*>(src + y_offset(i)));
            v[k] = __ldg(reinterpret_cast<const float2*>(src + y_offset(i + 2)));
        }
        #pragma unroll
        for (int k = 0; k < 4; ++k) {
            const unsigned i = base + k * 512 + threadIdx.x * 4;
            if (i < (unsigned)kOP) {
                *reinterpret_cast<float4*>(dst + i) = make_float4(
                    fmaf(u[k].x, scale, shift), fmaf(u[k].y, scale, shift),
                    fmaf(v[k].x, scale, shift), fmaf(v[k].y, scale, shift));
            }
        }
    } else {
        #pragma unroll 4
        for (int k = 0; k < 16; ++k) {
            const unsigned i = base + k * 128 + threadIdx.x;
            if (i < (unsigned)kOP) dst[i] = fmaf(__ldg(src + y_offset(i)), scale, shift);
        }
    }
}
'''

_LIBS = {}


def _get_lib(**consts):
    key = tuple(consts.items())
    lib = _LIBS.get(key)
    if lib is None:
        head = "".join("constexpr int %s = %d;\n" % kv for kv in key)
        lib = cuda.compile(head + _SRC)
        _LIBS[key] = lib
    return lib


@triton.jit
def _finalize(S1, S2, G, Bt, RM, RV, AB, NT, count, unbias, eps, mom,
              TRAIN: tl.constexpr, B: tl.constexpr):
    c = tl.program_id(0)
    rm = tl.load(RM + c).to(tl.float32)
    rv = tl.load(RV + c).to(tl.float32)
    if TRAIN:
        a1 = tl.zeros((B,), dtype=tl.float64)
        a2 = tl.zeros((B,), dtype=tl.float64)
        for s in range(0, NT, B):
            i = s + tl.arange(0, B)
            a1 += tl.load(S1 + c * NT + i, mask=i < NT, other=0.0).to(tl.float64)
            a2 += tl.load(S2 + c * NT + i, mask=i < NT, other=0.0).to(tl.float64)
        m64 = tl.sum(a1, axis=0) / count
        v64 = tl.sum(a2, axis=0) / count - m64 * m64
        mean = m64.to(tl.float32)
        var = tl.maximum(v64.to(tl.float32), 0.0)
        tl.store(RM + c, rm * (1.0 - mom) + mom * mean)
        tl.store(RV + c, rv * (1.0 - mom) + mom * var * unbias)
    else:
        mean = rm
        var = rv
    scale = tl.load(G + c).to(tl.float32) / tl.sqrt(var + eps)
    shift = tl.load(Bt + c).to(tl.float32) - mean * scale
    tl.store(AB + 2 * c, scale)
    tl.store(AB + 2 * c + 1, shift)


def _cdiv(a, b):
    return (a + b - 1) // b


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, eps=1e-5, momentum=0.1):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.bn = nn.BatchNorm2d(out_channels, eps=eps, momentum=momentum)

    def forward(self, x):
        assert x.is_cuda and x.dim() == 4
        in_dtype = x.dtype
        x = x.detach().float().contiguous()
        w = self.conv.weight.detach().float().contiguous()
        bias = self.conv.bias.detach().float().contiguous()
        bn = self.bn
        N, C, H, W = x.shape
        CO, CI, K, K2 = w.shape
        assert K == 3 and K2 == 3, "only 3x3 filters are supported"
        assert CI == C and H >= 3 and W >= 3 and N > 0
        dev = x.device

        OH, OW = H - 2, W - 2
        CP = _cdiv(C, 32) * 32
        CK = CP // 16
        NCB = _cdiv(CO, 64)
        COP = NCB * 64
        TH, TW = _cdiv(OH, 4), _cdiv(OW, 128)
        XT = N * TH * TW
        NT = 2 * XT
        NB = _cdiv(OH * OW, 2048)
        YP = TH * 4 * TW * 128
        assert YP < 2 ** 30 and COP * NT < 2 ** 31 and CP <= 65536
        assert XT * CK < 2 ** 31 and N * CO * NB < 2 ** 31
        sms = torch.cuda.get_device_properties(dev).multi_processor_count
        GX = min(XT, max(1, sms // NCB))

        lib = _get_lib(kC=C, kCP=CP, kCO=CO, kNCB=NCB, kH=H, kW=W, kOH=OH, kOW=OW,
                       kTH=TH, kTW=TW, kXT=XT, kGX=GX, kNB=NB)

        # v and u are raw storage for the high and low parts of the transformed operands.
        v = torch.empty((XT * 6 * CK * 520 * 4,), device=dev, dtype=torch.float32)
        lib.pack_input[XT * CK, 544](x, v)

        u = torch.empty((NCB * 6 * CK * 768 * 4,), device=dev, dtype=torch.float32)
        ws = torch.empty((COP,), device=dev, dtype=torch.float32)
        lib.pack_weight[COP, 128](w, u, ws)

        y = torch.empty((N, COP, YP), device=dev, dtype=torch.float32)
        s1 = torch.empty((COP, NT), device=dev, dtype=torch.float32)
        s2 = torch.empty((COP, NT), device=dev, dtype=torch.float32)
        lib.wino_conv[GX * NCB, 256](v, u, ws, bias, y, s1, s2)

        count = N * OH * OW
        train = bool(bn.training)
        mom = 0.0
        if train:
            assert count > 1
            bn.num_batches_tracked.add_(1)
            if bn.momentum is None:
                mom = 1.0 / float(bn.num_batches_tracked)
            else:
                mom = float(bn.momentum)

        ab = torch.empty((CO, 2), device=dev, dtype=torch.float32)
        _finalize[(CO,)](s1, s2, bn.weight.detach(), bn.bias.detach(),
                         bn.running_mean, bn.running_var, ab, NT,
                         float(count), count / max(count - 1, 1), float(bn.eps), mom,
                         train, 4096, num_warps=8)

        out = torch.empty((N, CO, OH, OW), device=dev, dtype=torch.float32)
        lib.apply_norm[N * CO * NB, 128](y, ab, out)
        return out if in_dtype == torch.float32 else out.to(in_dtype)
