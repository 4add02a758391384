import torch
import torch.nn as nn
import torch.nn.functional as F
from harness_min import cuda

_SRC = r'''
constexpr int CC = (CIN + 15) / 16;
constexpr int COT = (COUT + 47) / 48;
constexpr int DOUT = DIN + KS - 1, HOUT = HIN + KS - 1, WOUT = WIN + KS - 1;
constexpr int PLANE = HOUT * WOUT;
constexpr int VOL = DOUT * PLANE;
constexpr int FRONT = (KS - 1) * (PLANE + WOUT + 1);
constexpr int LEN = FRONT + NBATCH * VOL + 256;
constexpr int TILES = (VOL + TILE - 1) / TILE;
constexpr int NB = KS / KH;
constexpr int NSTAGE = KS * CC * NB;
constexpr int NPOS = TILE + (KH - 1) * WOUT + KS - 1;
constexpr int BUF = ((NPOS + 1) / 2) * 8;   // in 16-byte units
constexpr int SMEM = 2 * BUF > 1088 ? 2 * BUF : 1088;
constexpr int PD = KS == 3 ? 3 : 1;         // weight prefetch distance, in taps

__device__ __forceinline__ unsigned pack2(float lo, float hi) {
    unsigned r;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(hi), "f"(lo));
    return r;
}

// Split two floats into packed FP16 high parts and packed FP16 remainders.
__device__ __forceinline__ void split2(float a, float b, unsigned& h, unsigned& l) {
    h = pack2(a, b);
    float fa, fb;
    asm("{\n\t.reg .b16 ha, hb;\n\tmov.b32 {ha, hb}, %2;\n\t"
        "cvt.f32.f16 %0, ha;\n\tcvt.f32.f16 %1, hb;\n\t}"
        : "=f"(fa), "=f"(fb) : "r"(h));
    l = pack2(a - fa, b - fb);
}

// The factor that the input is divided by before its conversion to FP16.
__device__ __forceinline__ float x_unit(float m) {
    const bool fits = m == 0.f || (m >= 0.25f && m < 32768.f);
    return fits ? 1.f : fmaxf(m, 1e-30f) * 0.0009765625f;
}

// redo == 0: convert and find the maximum. redo == 1: rescale only if needed.
__global__ void pack_x(const float* x, int* xp, int* meta, int redo) {
    __shared__ uint4 tr[1024];
    const int tid = threadIdx.x;
    float sc = 1.f;
    if (redo) {
        const float unit = x_unit(__int_as_float(meta[0]));
        if (unit == 1.f) return;
        sc = __fdividef(1.f, unit);
    }
    const long long IV = (long long)DIN * HIN * WIN;
    float mx = 0.f;
    #pragma unroll 1
    for (int first = blockIdx.x * 256; first < CC * LEN; first += gridDim.x * 256) {
        const int idx = first + tid;
        const bool live = idx < CC * LEN;
        const int cc = idx / LEN;
        const int i = idx - cc * LEN - FRONT;
        const unsigned u = (unsigned)i;
        const int n = u / VOL;
        const unsigned p = u % VOL;
        const int d = p / PLANE;
        const int h = (p % PLANE) / WOUT;
        const int w = p % WOUT;
        const bool ok = live && i >= 0 && n < NBATCH && d < DIN && h < HIN && w < WIN;
        const float* src = x + ((long long)n * CIN + cc * 16) * IV + (d * HIN + h) * WIN + w;
        float v[16];
        #pragma unroll
        for (int k = 0; k < 16; k++)
            v[k] = (ok && (CIN % 16 == 0 || cc * 16 + k < CIN)) ? __ldg(src + k * IV) : 0.f;
        #pragma unroll
        for (int k = 0; k < 16; k++) {
            const float a = fabsf(v[k]);
            mx = fmaxf(mx, a <= 3.4028234e38f ? a : 0.f);
            v[k] *= sc;
        }
        #pragma unroll
        for (int t = 0; t < 4; t++) {
            unsigned h0, h1, l0, l1;
            split2(v[4 * t], v[4 * t + 1], h0, l0);
            split2(v[4 * t + 2], v[4 * t + 3], h1, l1);
            tr[tid * 4 + (t ^ ((tid >> 1) & 3))] = make_uint4(h0, h1, l0, l1);
        }
        __syncthreads();
        uint4* dst = (uint4*)xp + (long long)first * 4;
        #pragma unroll
        for (int r = 0; r < 4; r++) {
            const int e = r * 256 + tid;
            if (first + (e >> 2) < CC * LEN) dst[e] = tr[e ^ ((e >> 3) & 3)];
        }
        __syncthreads();
    }
    #pragma unroll
    for (int o = 16; o > 0; o >>= 1) mx = fmaxf(mx, __shfl_xor_sync(0xffffffffu, mx, o));
    if (!redo && (tid & 31) == 0) atomicMax(meta, __float_as_int(mx));
}

// Position p is kept in slot p ^ ((p >> 3) & 1). A slot has 64 bytes.
__device__ __forceinline__ void load_stage(const uint4* base, unsigned sbase, int s, int tid) {
    const int b = s % NB, cc = (s / NB) % CC, a = s / (NB * CC);
    const uint4* src = base + ((long long)cc * LEN + a * PLANE + b * WOUT) * 4 + tid;
    const unsigned dst = sbase + ((s & 1) * BUF + (tid ^ (((tid >> 5) & 1) << 2))) * 16;
    #pragma unroll
    for (int i = 0; i < (NPOS * 4 + 127) / 128; i++) {
        if (i * 128 + 128 <= NPOS * 4 || i * 128 + tid < NPOS * 4)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                         :: "r"(dst + i * 128 * 16), "l"(src + i * 128) : "memory");
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
}

__device__ __forceinline__ void mma16(float (&c)[4], const uint4& a, unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

__global__ void __launch_bounds__(128, 2) conv_main(const int* xp, const int* wp, const int* meta, const float* wmax, const float* bias, float* out) {
    __shared__ uint4 sm[SMEM];
    const int tid = threadIdx.x, lane = tid & 31, warp = tid >> 5;
    const int g = lane >> 2, t = lane & 3;
    const int p0 = (blockIdx.x % TILES) * TILE;
    const int n = (blockIdx.x / TILES) % NBATCH;
    const int cot = COT == 1 ? 0 : blockIdx.x / (TILES * NBATCH);
    const uint4* base = (const uint4*)xp + ((long long)n * VOL + p0) * 4;
    const uint4* wq = (const uint4*)wp + cot * (CC * KS * KS * KS * 192) + lane;
    const unsigned sbase = (unsigned)__cvta_generic_to_shared(sm);

    load_stage(base, sbase, 0, tid);

    // Groups past the end of the tile repeat the last one and are not stored.
    const int grp = warp * 8 + g < TILE / 8 ? warp * 8 + g : TILE / 8 - 1;
    const int off0 = grp * 32 + t + (grp & 1) * 4;
    const int off1 = off0 ^ 4;

    float acc[3][8][4];
    #pragma unroll
    for (int m = 0; m < 3; m++) {
        #pragma unroll
        for (int j = 0; j < 8; j++) {
            #pragma unroll
            for (int k = 0; k < 4; k++) acc[m][j][k] = 0.f;
        }
    }
    uint4 wf[PD][6];
    #pragma unroll
    for (int c = 0; c < PD; c++) {
        #pragma unroll
        for (int m = 0; m < 6; m++) wf[c][m] = __ldg(wq + c * 192 + m * 32);
    }

    #pragma unroll 1
    for (int s = 0; s < NSTAGE; s++) {
        asm volatile("cp.async.wait_group 0;" ::: "memory");
        __syncthreads();
        if (s + 1 < NSTAGE) load_stage(base, sbase, s + 1, tid);
        const uint4* xs0 = sm + (s & 1) * BUF + off0;
        const uint4* xs1 = sm + (s & 1) * BUF + off1;
        #pragma unroll
        for (int b = 0; b < KH; b++) {
            uint4 xf[7 + KS];
            #pragma unroll
            for (int j = 0; j < 7 + KS; j++) {
                const int q = b * WOUT + j;
                const uint4* xs = ((q ^ (q >> 3)) & 1) ? xs1 : xs0;
                xf[j] = xs[(q & ~1) * 4];
            }
            #pragma unroll
            for (int c = 0; c < KS; c++) {
                #pragma unroll
                for (int m = 0; m < 3; m++) {
                    const uint4 ah = wf[c % PD][2 * m];
                    const uint4 al = wf[c % PD][2 * m + 1];
                    #pragma unroll
                    for (int j = 0; j < 8; j++) mma16(acc[m][j], al, xf[j + c].x, xf[j + c].y);
                    #pragma unroll
                    for (int j = 0; j < 8; j++) mma16(acc[m][j], ah, xf[j + c].z, xf[j + c].w);
                    #pragma unroll
                    for (int j = 0; j < 8; j++) mma16(acc[m][j], ah, xf[j + c].x, xf[j + c].y);
                    // Prefetch. The buffer has three spare taps at its end.
                    wf[c % PD][2 * m] = __ldg(wq + (b * KS + c + PD) * 192 + m * 64);
                    wf[c % PD][2 * m + 1] = __ldg(wq + (b * KS + c + PD) * 192 + m * 64 + 32);
                }
            }
        }
        wq += KH * KS * 192;
    }

    const float s1 = x_unit(__int_as_float(meta[0]));
    const float s2 = wmax[0];
    __syncthreads();
    float4* st = (float4*)sm + warp * 272;
    const int local = warp * 64 + (lane & 15) * 4;
    const int p = p0 + local;
    #pragma unroll
    for (int m = 0; m < 3; m++) {
        #pragma unroll
        for (int k = 0; k < 4; k++) {
            float4* d = st + (g + 8 * (k >> 1)) * 17 + t * 4 + (k & 1) * 2;
            d[0] = make_float4(acc[m][0][k] * s2, acc[m][1][k] * s2,
                               acc[m][2][k] * s2, acc[m][3][k] * s2);
            d[1] = make_float4(acc[m][4][k] * s2, acc[m][5][k] * s2,
                               acc[m][6][k] * s2, acc[m][7][k] * s2);
        }
        __syncwarp();
        #pragma unroll
        for (int i = 0; i < 8; i++) {
            const int row = 2 * i + (lane >> 4);
            const int co = cot * 48 + m * 16 + row;
            float4 v = st[row * 17 + (lane & 15)];
            if (co < COUT && p < VOL && local < TILE) {
                const float bv = HASBIAS ? bias[co] : 0.f;
                v.x = v.x * s1 + bv; v.y = v.y * s1 + bv;
                v.z = v.z * s1 + bv; v.w = v.w * s1 + bv;
                float* o = out + ((long long)n * COUT + co) * VOL + p;
                if (VOL % 4 == 0) {
                    __stcs((float4*)o, v);
                } else {
                    o[0] = v.x;
                    if (p + 1 < VOL) o[1] = v.y;
                    if (p + 2 < VOL) o[2] = v.z;
                    if (p + 3 < VOL) o[3] = v.w;
                }
            }
        }
        __syncwarp();
    }
}
'''

_LIBS = {}
_NAMES = ("NBATCH", "CIN", "COUT", "DIN", "HIN", "WIN", "KS", "KH", "TILE", "HASBIAS")


def _get_lib(key):
    lib = _LIBS.get(key)
    if lib is None:
        head = "".join("constexpr int %s = %d;\n" % kv for kv in zip(_NAMES, key))
        lib = cuda.compile(head + _SRC)
        _LIBS[key] = lib
    return lib


class ModelNew(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel_size: int, stride: int = 1, padding: int = 0, output_padding: int = 0, groups: int = 1, bias: bool = False):
        super().__init__()
        assert stride == 1 and padding == 0 and output_padding == 0 and groups == 1
        self.conv_transpose3d = nn.ConvTranspose3d(
            in_channels, out_channels,
            kernel_size=(kernel_size, kernel_size, kernel_size),
            stride=stride, padding=padding, output_padding=output_padding,
            groups=groups, bias=bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.dim() == 4:
            return self.forward(x.unsqueeze(0)).squeeze(0)
        assert x.is_cuda and x.dim() == 5 and x.numel() > 0
        conv = self.conv_transpose3d
        dtype = x.dtype
        assert dtype in (torch.float32, torch.float16, torch.bfloat16)
        x = x.detach().float().contiguous()
        w = conv.weight.detach().float().contiguous()
        has_bias = conv.bias is not None
        bias = conv.bias.detach().float().contiguous() if has_bias else w

        n, ci, d, h, wd = x.shape
        assert ci == w.shape[0]
        co, k = w.shape[1], w.shape[2]
        assert k <= 64
        do, ho, wo = d + k - 1, h + k - 1, wd + k - 1
        vol = do * ho * wo
        cc = (ci + 15) // 16
        cot = (co + 47) // 48
        length = (k - 1) * (ho * wo + wo + 1) + n * vol + 256
        assert cc * length < 2 ** 30

        # Two buffers of at most 382 positions fit in static shared memory.
        kh = k
        tile = min(256, (382 - (k - 1) * (wo + 1)) // 8 * 8)
        if tile < 224:
            kh, tile = 1, 256
        lib = _get_lib((n, ci, co, d, h, wd, k, kh, tile, int(has_bias)))

        dev = x.device
        xp = torch.empty(cc * length * 16, dtype=torch.int32, device=dev)
        meta = torch.zeros(1, dtype=torch.int32, device=dev)
        xb = (cc * length + 255) // 256
        lib.pack_x[min(xb, 3960), 256](x, xp, meta, 0)
        lib.pack_x[min(xb, 792), 256](x, xp, meta, 1)

        # Normalise the weights, split them and arrange them as MMA A fragments.
        wmax = w.abs().amax().clamp_min(1e-30).reshape(1)
        wn = (w / wmax).flip(2, 3, 4)
        if cc * 16 != ci or cot * 48 != co:
            wn = F.pad(wn, (0, 0, 0, 0, 0, 0, 0, cot * 48 - co, 0, cc * 16 - ci))
        # (cc, t, rh, half, cot, m, rl, g, a, b, c) -> (cot, a, cc, b, c, m, g, t, rh, rl, half)
        wn = wn.reshape(cc, 4, 2, 2, cot, 3, 2, 8, k, k, k)
        wn = wn.permute(4, 8, 0, 9, 10, 5, 7, 1, 2, 6, 3).reshape(-1, 256)
        frags = cot * cc * k ** 3 * 3
        wh = torch.zeros((frags + 9, 2, 256), dtype=torch.float16, device=dev)
        high = wh[:frags, 0]
        high.copy_(wn)
        wh[:frags, 1].copy_(wn - high)
        wp = wh.view(-1).view(torch.int32)

        out = torch.empty((n, co, do, ho, wo), dtype=torch.float32, device=dev)
        lib.conv_main[((vol + tile - 1) // tile) * n * cot, 128](xp, wp, meta, wmax, bias, out)
        return out.to(dtype)
