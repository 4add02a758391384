import torch
import torch.nn as nn
import triton
import triton.language as tl
from harness_min import cuda

_SRC = r'''
#define OH (IH - 2)
#define OW (IW - 2)
#define HW (IH * IW)
#define TP 1024
#define NP (TP + 2 * IW + 2)
#define NL ((NP + 127) / 128)
#define NT ((OH * IW + TP - 1) / TP)
#define FULLM 0xffffffffu
#define L2E 1.4426950408889634f
#define DEV static __device__ __forceinline__

struct __attribute__((aligned(16))) U4 { unsigned x, y, z, w; };

DEV unsigned pack2(float lo, float hi) {
    unsigned r;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(hi), "f"(lo));
    return r;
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

// Stages a tile as scaled fp16, 8 channels per pixel. Returns the inverse scale.
DEV float load_tile(const float* __restrict__ xn, int p0, U4* tile, float* red) {
    const int tid = threadIdx.x;
    float v[NL][8];
    #pragma unroll
    for (int i = 0; i < NL; i++) {
        int q = i * 128 + tid;
        bool ok = (q < NP) && (p0 + q < HW);
        #pragma unroll
        for (int c = 0; c < 8; c++) v[i][c] = ok ? xn[c * HW + p0 + q] : 0.f;
    }
    float m = 0.f;
    #pragma unroll
    for (int i = 0; i < NL; i++) {
        #pragma unroll
        for (int c = 0; c < 8; c++) m = fmaxf(m, fabsf(v[i][c]));
    }
    m = warp_max(m);
    if ((tid & 31) == 0) red[tid >> 5] = m;
    __syncthreads();
    m = fmaxf(fmaxf(red[0], red[1]), fmaxf(red[2], red[3]));
    float sc, inv;
    get_scale(m, sc, inv);
    #pragma unroll
    for (int i = 0; i < NL; i++) {
        U4 u;
        u.x = pack2(v[i][0] * sc, v[i][1] * sc);
        u.y = pack2(v[i][2] * sc, v[i][3] * sc);
        u.z = pack2(v[i][4] * sc, v[i][5] * sc);
        u.w = pack2(v[i][6] * sc, v[i][7] * sc);
        tile[i * 128 + tid] = u;
    }
    __syncthreads();
    return inv;
}

DEV void load_w(const float* wp, int lane, unsigned (&w)[72]) {
    const U4* p = (const U4*)wp;
    #pragma unroll
    for (int q = 0; q < 18; q++) {
        U4 u = p[q * 32 + lane];
        w[4 * q] = u.x; w[4 * q + 1] = u.y; w[4 * q + 2] = u.z; w[4 * q + 3] = u.w;
    }
}

DEV unsigned tap_addr(const U4* tile, int lane, int tap) {
    unsigned base;
    asm("{ .reg .u64 t; cvta.to.shared.u64 t, %1; cvt.u32.u64 %0, t; }" : "=r"(base) : "l"(tile));
    return base + 16 * ((lane & 7) + (tap / 3) * IW + tap % 3);
}

// 64 channels x 8 pixels
DEV void conv8(unsigned a0, unsigned a1, unsigned a2, const unsigned (&w)[72], float (&c)[4][4]) {
    unsigned b[9];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
        : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3]) : "r"(a0) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
        : "=r"(b[4]), "=r"(b[5]), "=r"(b[6]), "=r"(b[7]) : "r"(a1) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
        : "=r"(b[8]) : "r"(a2) : "memory");
    #pragma unroll
    for (int m = 0; m < 4; m++) { c[m][0] = 0.f; c[m][1] = 0.f; c[m][2] = 0.f; c[m][3] = 0.f; }
    #pragma unroll
    for (int i = 0; i < 4; i++) {
        #pragma unroll
        for (int m = 0; m < 4; m++) {
            asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                : "+f"(c[m][0]), "+f"(c[m][1]), "+f"(c[m][2]), "+f"(c[m][3])
                : "r"(w[m * 16 + i * 4]), "r"(w[m * 16 + i * 4 + 1]),
                  "r"(w[m * 16 + i * 4 + 2]), "r"(w[m * 16 + i * 4 + 3]),
                  "r"(b[2 * i]), "r"(b[2 * i + 1]));
        }
    }
    #pragma unroll
    for (int m = 0; m < 4; m++) {
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
            : "+f"(c[m][0]), "+f"(c[m][1]), "+f"(c[m][2]), "+f"(c[m][3])
            : "r"(w[64 + 2 * m]), "r"(w[65 + 2 * m]), "r"(b[8]));
    }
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
    int idx = blockIdx.x * 256 + tid;
    int lane = (idx >> 2) & 31;
    int r = (idx >> 7) * 4 + (idx & 3);
    int m = r < 64 ? (r >> 4) : ((r - 64) >> 1);
    int tap = r < 64 ? ((r & 15) >> 1) : 8;
    int ch = 16 * m + 8 * (r & 1) + (lane >> 2);
    int o = ch * 72 + (lane & 3) * 18 + tap;
    ((unsigned*)wp)[idx] = pack2(sw[o] * sc, sw[o + 9] * sc);
    if (idx == 0) wp[2304] = inv;
}

extern "C" __global__ void __launch_bounds__(128, 4)
stats_k(const float* __restrict__ x, const float* wp, float* __restrict__ part) {
    __shared__ U4 tile[NL * 128];
    __shared__ float red[4];
    __shared__ float ps[4][128];
    const int tid = threadIdx.x, lane = tid & 31, warp = tid >> 5;
    const int g = lane >> 2, t = lane & 3;
    const int n = blockIdx.x / NT;
    const int p0 = (blockIdx.x % NT) * TP;
    float s = load_tile(x + (long long)n * 8 * HW, p0, tile, red);
    s *= wp[2304];
    unsigned w[72];
    load_w(wp, lane, w);
    const unsigned a0 = tap_addr(tile, lane, lane >> 3);
    const unsigned a1 = tap_addr(tile, lane, 4 + (lane >> 3));
    const unsigned a2 = tap_addr(tile, lane, 8);
    float S[8], Q[8];
    #pragma unroll
    for (int j = 0; j < 8; j++) { S[j] = 0.f; Q[j] = 0.f; }
    int lim = OH * IW - p0;
    if (lim > TP) lim = TP;
    #pragma unroll 1
    for (int q = warp * 8; q < lim; q += 32) {
        float c[4][4];
        conv8(a0 + q * 16, a1 + q * 16, a2 + q * 16, w, c);
        #pragma unroll
        for (int e = 0; e < 2; e++) {
            unsigned p = p0 + q + 2 * t + e;
            if (p < OH * IW && p % IW < OW) {
                #pragma unroll
                for (int j = 0; j < 8; j++) {
                    float v = c[j >> 1][(j & 1) * 2 + e];
                    S[j] += v;
                    Q[j] = fmaf(v, v, Q[j]);
                }
            }
        }
    }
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
}

extern "C" __global__ void __launch_bounds__(128, 3)
final_k(const float* __restrict__ x, const float* wp, const float* __restrict__ part,
        const float* __restrict__ bias, const float* __restrict__ gamma,
        const float* __restrict__ beta, float* __restrict__ out) {
    __shared__ U4 tile[NL * 128];
    __shared__ float red[4];
    __shared__ float st[128];
    __shared__ float sb[64], sA[64], sB[64];
    const int tid = threadIdx.x, lane = tid & 31, warp = tid >> 5;
    const int g = lane >> 2, t = lane & 3;
    const int bid = gridDim.x - 1 - blockIdx.x;
    const int n = bid / NT;
    const int p0 = (bid % NT) * TP;

    const float bi = bias[tid & 63], ga = gamma[tid & 63], be = beta[tid & 63];
    const float winv = wp[2304];
    float tot = 0.f;
    #pragma unroll 16
    for (int i = 0; i < NT; i++) tot += part[((long long)n * NT + i) * 128 + tid];
    const float s = load_tile(x + (long long)n * 8 * HW, p0, tile, red) * winv;
    st[tid] = tot * (1.f / (float)(OH * OW));
    if (tid < 64) sb[tid] = bi;
    unsigned w[72];
    load_w(wp, lane, w);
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
    }
    __syncthreads();
    float A[8], B[8], D[8];
    #pragma unroll
    for (int j = 0; j < 8; j++) {
        A[j] = sA[8 * j + g];
        B[j] = sB[8 * j + g];
        D[j] = sb[8 * j + g] * L2E;
    }
    const float sl = s * L2E;
    const unsigned a0 = tap_addr(tile, lane, lane >> 3);
    const unsigned a1 = tap_addr(tile, lane, 4 + (lane >> 3));
    const unsigned a2 = tap_addr(tile, lane, 8);
    const int odd = g & 1;
    float* on = out + (long long)n * (OH * OW);
    int lim = OH * IW - p0;
    if (lim > TP) lim = TP;
    #pragma unroll 1
    for (int q = warp * 8; q < lim; q += 32) {
        float c[4][4];
        conv8(a0 + q * 16, a1 + q * 16, a2 + q * 16, w, c);
        float v[8][2];
        float s0 = 0.f, s1 = 0.f;
        #pragma unroll
        for (int j = 0; j < 8; j++) {
            #pragma unroll
            for (int e = 0; e < 2; e++) {
                float y = c[j >> 1][(j & 1) * 2 + e];
                float th = f_tanh(fmaf(y, A[j], B[j]));
                v[j][e] = fmaf(th, fmaf(th, L2E / 6.f, L2E * 0.5f), fmaf(y, sl, D[j]));
            }
            s0 += f_ex2(v[j][0]);
            s1 += f_ex2(v[j][1]);
        }
        float r = (odd ? s1 : s0) + __shfl_xor_sync(FULLM, odd ? s0 : s1, 4);
        r += __shfl_xor_sync(FULLM, r, 8);
        r += __shfl_xor_sync(FULLM, r, 16);
        float res = f_lg2(r);
        if (__any_sync(FULLM, !(r > 1e-30f && r < 1e30f))) {
            // Out of range: redo with the maximum subtracted.
            #pragma unroll
            for (int e = 0; e < 2; e++) {
                float m = v[0][e];
                #pragma unroll
                for (int j = 1; j < 8; j++) m = fmaxf(m, v[j][e]);
                m = fmaxf(m, __shfl_xor_sync(FULLM, m, 4));
                m = fmaxf(m, __shfl_xor_sync(FULLM, m, 8));
                m = fmaxf(m, __shfl_xor_sync(FULLM, m, 16));
                float z = 0.f;
                #pragma unroll
                for (int j = 0; j < 8; j++) z += f_ex2(v[j][e] - m);
                z += __shfl_xor_sync(FULLM, z, 4);
                z += __shfl_xor_sync(FULLM, z, 8);
                z += __shfl_xor_sync(FULLM, z, 16);
                if (odd == e) res = m + f_lg2(z);
            }
        }
        unsigned p = p0 + q + 2 * t + odd;
        unsigned h = p / IW, col = p % IW;
        if (lane < 8 && h < OH && col < OW) on[h * OW + col] = res * 0.6931471805599453f;
    }
}
'''

_LIBS = {}


def _get_lib(H, W, cpg, eps):
    key = (H, W, cpg, eps)
    lib = _LIBS.get(key)
    if lib is None:
        head = "#define IH %d\n#define IW %d\n#define CPG %d\n#define GN_EPS %.9ef\n" % key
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

        if (C, CI, KH, KW) == (64, 8, 3, 3) and W <= 320 and H * W < (1 << 24) and OH * OW >= 16:
            lib = _get_lib(int(H), int(W), C // G, float(gn.eps))
            blocks = N * ((OH * W + 1023) // 1024)
            wp = torch.empty(2308, device=x.device, dtype=torch.float32)
            part = torch.empty(blocks * 128, device=x.device, dtype=torch.float32)
            bias = conv.bias.detach().contiguous()
            lib.prep_k[9, 256](w, wp)
            lib.stats_k[blocks, 128](x, wp, part)
            lib.final_k[blocks, 128](x, wp, part, bias, gamma, beta, out)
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
