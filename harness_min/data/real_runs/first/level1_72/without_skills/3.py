import torch
import torch.nn as nn
from harness_min import cuda

SRC = r'''
__device__ __forceinline__ void split2(float a, float b, unsigned &hi, unsigned &lo) {
    asm volatile("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(hi) : "f"(b), "f"(a));
    float ra = a - __uint_as_float(hi << 16);
    float rb = b - __uint_as_float(hi & 0xffff0000u);
    asm volatile("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(lo) : "f"(rb), "f"(ra));
}

__device__ __forceinline__ unsigned pack_h(float a, float b) {
    unsigned r;
    asm volatile("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(b), "f"(a));
    return r;
}

__device__ __forceinline__ void unpack_h(unsigned v, float &a, float &b) {
    asm("{\n\t.reg .b16 lo16, hi16;\n\tmov.b32 {lo16, hi16}, %2;\n\tcvt.f32.f16 %0, lo16;\n\tcvt.f32.f16 %1, hi16;\n\t}"
        : "=f"(a), "=f"(b) : "r"(v));
}

// x1 * w1 + x2 * w2 equals x * w to about 2^-17.
__device__ __forceinline__ void split_x(float a, float b, unsigned &x1, unsigned &x2) {
    x1 = pack_h(a, b);
    float ha, hb;
    unpack_h(x1, ha, hb);
    x2 = pack_h(fmaf(ha, -0.984375f, a), fmaf(hb, -0.984375f, b));
}

__device__ __forceinline__ void split_w(float a, float b, unsigned &w1, unsigned &w2) {
    w1 = pack_h(a * 0.984375f, b * 0.984375f);
    float ha, hb;
    unpack_h(w1, ha, hb);
    w2 = pack_h((a - ha) * 64.f, (b - hb) * 64.f);
}

// Larger magnitude of each half; the signs are meaningless.
__device__ __forceinline__ unsigned absmax_h(unsigned a, unsigned b) {
    unsigned r;
    asm("max.xorsign.abs.f16x2 %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b));
    return r;
}

// True if the warp's largest magnitude is below `low` (fp16 bits) or at least 2^14.
__device__ __forceinline__ bool out_of_range(unsigned m2, unsigned low) {
    const unsigned m = max(m2 & 0x7fffu, (m2 >> 16) & 0x7fffu);
    const bool big = __any_sync(0xffffffffu, m >= 0x7400u) != 0;
    const bool enough = __any_sync(0xffffffffu, m >= low) != 0;
    return big || !enough;
}

__device__ __forceinline__ void mmah(float (&c)[4], unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void mma16(float (&c)[4], unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void mma8(float (&c)[4], unsigned a0, unsigned a1, unsigned b0) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(b0));
}

__device__ __forceinline__ void cp16(unsigned dst, const float* src, int bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(dst), "l"(src), "r"(bytes) : "memory");
}

__device__ __forceinline__ void cp_commit() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Position in the row stream (n, d, r); r == H is a zero row between planes.
struct Cursor { int r; int d; unsigned off; };

template <int NP>
__device__ __forceinline__ void fetch_row(const float* __restrict__ x, Cursor &p, const int (&loff)[3], unsigned dst, bool live, int lane, int D, int H, int W, unsigned jump) {
    const bool rok = live & (p.r < H);
    const bool dok = p.d + 1 < D;
    #pragma unroll
    for (int t = 0; t < NP + 1; t++) {
        bool ok = rok & (loff[t] >= 0);
        if (NP == 2 && t == 1) ok = ok & (dok | (lane < 16));
        if (NP == 2 && t == 2) ok = ok & dok;
        const unsigned o = ok ? p.off + (unsigned)loff[t] : 0u;
        cp16(dst + t * 512, x + o, ok ? 16 : 0);
    }
    cp_commit();
    const bool wrap = p.r == H;
    p.off += wrap ? (dok ? 0u : jump) : (unsigned)W;
    p.d = wrap ? (dok ? p.d + 1 : 0) : p.d;
    p.r = wrap ? 0 : p.r + 1;
}

// NP = 1: even output planes (one depth tap). NP = 2: odd output planes (two taps).
// FAST: two fp16 products; returns true if the data did not suit fp16's range.
// Otherwise: three bf16 products, with fp32's range.
template <int NP, bool FAST>
__device__ __forceinline__ bool stream_rows(const float* __restrict__ x, const float* __restrict__ w, float* __restrict__ out, float* sm, int g, int blk, int per, int N, int G, int D, int H, int W, int WT) {
    const int PD = NP - 1;
    const int tid = threadIdx.x, lane = tid & 31;
    const int warp = __shfl_sync(0xffffffffu, tid >> 5, 0);
    const unsigned sb = (unsigned)__cvta_generic_to_shared(sm);

    // The raw weights temporarily occupy ring stages 3 and up.
    for (int i = tid; i < 1680; i += 128) cp16(sb + 18432 + i * 16, w + (long long)g * 6720 + i * 4, 16);
    cp_commit();

    const int wid = blk * 4 + warp;
    const int chunk = wid / WT;
    const int w0 = (wid - chunk * WT) * 16;
    const int period = D * (H + 1);
    const int U = N * period;
    const int u0 = min(chunk * per, U);
    const int nsteps = u0 < U ? min(per, U - u0) + 2 : 0;
    const int nlive = min(nsteps, U - u0 + 1);
    const int HW = H * W;
    const unsigned S = (unsigned)(D * HW);
    const unsigned OS = 8u * S;
    const unsigned jump = (unsigned)(G * 8 - 1) * S;

    int loff[3];
    #pragma unroll
    for (int t = 0; t < 3; t++) {
        const int id = lane + 32 * t;
        const int q = id / 48;
        const int ch = (id % 48) / 6;
        const int iw = w0 - 4 + (id % 6) * 4;
        loff[t] = (q < NP && iw >= 0 && iw < W) ? q * HW + ch * (int)S + iw : -1;
    }

    Cursor p;
    {
        const int u = u0 - 1 + period;
        const int n = u / period;
        const int rem = u - n * period;
        p.d = rem / (H + 1);
        p.r = rem - p.d * (H + 1);
        p.off = (unsigned)((n - 1) * G + g) * OS + (unsigned)(p.d * HW + p.r * W);
    }
    const unsigned dst = sb + warp * 1536 + lane * 16;
    #pragma unroll
    for (int s = 0; s < 3; s++) fetch_row<NP>(x, p, loff, dst + s * 6144, s < nlive, lane, D, H, W, jump);

    Cursor c;
    {
        const int u = u0 - 2 + period;
        const int n = u / period;
        const int rem = u - n * period;
        c.d = rem / (H + 1);
        c.r = rem - c.d * (H + 1);
        c.off = ((unsigned)((n - 1) * G + g) * 8u + (unsigned)(lane >> 3) * 2u) * OS
              + (unsigned)((2 * c.d + PD) * 4 * HW + c.r * 4 * W + 2 * w0 + 4 * (lane & 7));
    }
    const bool colok = w0 + 2 * (lane & 7) < W;
    const int src = (lane & 7) * 4 + (lane >> 3);

    asm volatile("cp.async.wait_group 3;" ::: "memory");
    __syncthreads();

    unsigned wh[NP][5][7], wl[NP][5][7];
    unsigned xmax = 0u;
    {
        unsigned wmax = 0u;
        const float* sw = sm + 4608 + (lane & 3) * 840 + (lane >> 2) * 105;
        #pragma unroll
        for (int q = 0; q < NP; q++) {
            #pragma unroll
            for (int kh = 0; kh < 5; kh++) {
                #pragma unroll
                for (int kw = 0; kw < 7; kw++) {
                    const int i = (PD + 1 - 2 * q) * 35 + kh * 7 + kw;
                    if (FAST) {
                        split_w(sw[i], sw[i + 3360], wh[q][kh][kw], wl[q][kh][kw]);
                        wmax = absmax_h(wmax, wh[q][kh][kw]);
                    } else {
                        split2(sw[i], sw[i + 3360], wh[q][kh][kw], wl[q][kh][kw]);
                    }
                }
            }
        }
        // Unsuitable weights make the final range check fail.
        if (FAST) xmax = out_of_range(wmax, 0x1c00u) ? 0x7c007c00u : 0u;
    }
    __syncthreads();

    #pragma unroll
    for (int s = 3; s < 6; s++) fetch_row<NP>(x, p, loff, dst + s * 6144, s < nlive, lane, D, H, W, jump);

    float acc[5][2][4];
    #pragma unroll
    for (int r = 0; r < 5; r++) {
        #pragma unroll
        for (int e = 0; e < 4; e++) { acc[r][0][e] = 0.f; acc[r][1][e] = 0.f; }
    }

    const float* rd = sm + warp * 384 + (lane & 3) * 24 + (lane >> 2) * 2 + 4;
    int cur = 0, prev = 6;

    #pragma unroll 1
    for (int k = 0; k < nsteps; k++) {
        asm volatile("cp.async.wait_group 5;" ::: "memory");
        __syncwarp();

        #pragma unroll
        for (int q = 0; q < NP; q++) {
            const float* s = rd + cur * 1536 + q * 192;
            const float a0 = s[-1];
            const float b0 = s[95];
            const float2 a1 = *(const float2*)(s);
            const float2 b1 = *(const float2*)(s + 96);
            const float2 a2 = *(const float2*)(s + 2);
            const float2 b2 = *(const float2*)(s + 98);
            unsigned xh[5], xl[5];

            if (FAST) {
                split_x(a0, b0, xh[0], xl[0]);
                split_x(a1.x, b1.x, xh[1], xl[1]);
                split_x(a1.y, b1.y, xh[2], xl[2]);
                split_x(a2.x, b2.x, xh[3], xl[3]);
                split_x(a2.y, b2.y, xh[4], xl[4]);
                // Across the warp these four cover every column that is read.
                xmax = absmax_h(xmax, absmax_h(absmax_h(xh[0], xh[1]), absmax_h(xh[3], xh[4])));

                #pragma unroll
                for (int j = 0; j < 3; j++) {
                    #pragma unroll
                    for (int h = 0; h < 5; h++) {
                        mmah(acc[h][0], xh[j], xh[j + 1], xl[j], xl[j + 1], wh[q][h][5 - 2 * j], wl[q][h][5 - 2 * j]);
                        mmah(acc[h][1], xh[j], xh[j + 1], xl[j], xl[j + 1], wh[q][h][6 - 2 * j], wl[q][h][6 - 2 * j]);
                    }
                }
                #pragma unroll
                for (int h = 0; h < 5; h++) {
                    mmah(acc[h][1], xh[3], xh[4], xl[3], xl[4], wh[q][h][0], wl[q][h][0]);
                }
            } else {
                split2(a0, b0, xh[0], xl[0]);
                split2(a1.x, b1.x, xh[1], xl[1]);
                split2(a1.y, b1.y, xh[2], xl[2]);
                split2(a2.x, b2.x, xh[3], xl[3]);
                split2(a2.y, b2.y, xh[4], xl[4]);

                #pragma unroll
                for (int h = 0; h < 5; h++) {
                    mma16(acc[h][0], xh[0], xh[1], xh[1], xh[2], wh[q][h][5], wh[q][h][3]);
                    mma16(acc[h][1], xh[0], xh[1], xh[1], xh[2], wh[q][h][6], wh[q][h][4]);
                }
                #pragma unroll
                for (int h = 0; h < 5; h++) {
                    mma16(acc[h][0], xh[0], xh[1], xh[1], xh[2], wl[q][h][5], wl[q][h][3]);
                    mma16(acc[h][1], xh[0], xh[1], xh[1], xh[2], wl[q][h][6], wl[q][h][4]);
                }
                #pragma unroll
                for (int h = 0; h < 5; h++) {
                    mma16(acc[h][0], xl[0], xl[1], xl[1], xl[2], wh[q][h][5], wh[q][h][3]);
                    mma16(acc[h][1], xl[0], xl[1], xl[1], xl[2], wh[q][h][6], wh[q][h][4]);
                }
                #pragma unroll
                for (int h = 0; h < 5; h++) {
                    mma16(acc[h][0], xh[2], xh[3], xh[2], xh[3], wh[q][h][1], wl[q][h][1]);
                    mma16(acc[h][1], xh[2], xh[3], xh[3], xh[4], wh[q][h][2], wh[q][h][0]);
                }
                #pragma unroll
                for (int h = 0; h < 5; h++) {
                    mma8(acc[h][0], xl[2], xl[3], wh[q][h][1]);
                    mma16(acc[h][1], xl[2], xl[3], xl[3], xl[4], wh[q][h][2], wh[q][h][0]);
                }
                #pragma unroll
                for (int h = 0; h < 5; h++) {
                    mma16(acc[h][1], xh[2], xh[3], xh[3], xh[4], wl[q][h][2], wl[q][h][0]);
                }
            }
        }

        fetch_row<NP>(x, p, loff, dst + prev * 6144, k + 6 < nlive, lane, D, H, W, jump);
        prev = cur;
        cur = cur == 6 ? 0 : cur + 1;

        // Two output rows are finished: transpose lanes so that 8 lanes write one line.
        const bool ok = colok & (k >= 2) & (c.r < H);
        float4 v[2][2];
        #pragma unroll
        for (int r = 0; r < 2; r++) {
            #pragma unroll
            for (int e = 0; e < 2; e++) {
                v[r][e].x = __shfl_sync(0xffffffffu, acc[r][0][e], src);
                v[r][e].y = __shfl_sync(0xffffffffu, acc[r][1][e], src);
                v[r][e].z = __shfl_sync(0xffffffffu, acc[r][0][e + 2], src);
                v[r][e].w = __shfl_sync(0xffffffffu, acc[r][1][e + 2], src);
            }
        }
        if (ok) {
            const unsigned o0 = c.off, o1 = c.off + 2u * (unsigned)W;
            __stcs((float4*)(out + o0), v[0][0]);
            __stcs((float4*)(out + (o0 + OS)), v[0][1]);
            __stcs((float4*)(out + o1), v[1][0]);
            __stcs((float4*)(out + (o1 + OS)), v[1][1]);
        }
        {
            const bool wrap = c.r == H;
            const bool dok = c.d + 1 < D;
            c.off += wrap ? 4u * (unsigned)HW + (dok ? 0u : 8u * jump) : 4u * (unsigned)W;
            c.d = wrap ? (dok ? c.d + 1 : 0) : c.d;
            c.r = wrap ? 0 : c.r + 1;
        }

        #pragma unroll
        for (int t = 0; t < 2; t++) {
            #pragma unroll
            for (int e = 0; e < 4; e++) {
                acc[0][t][e] = acc[2][t][e];
                acc[1][t][e] = acc[3][t][e];
                acc[2][t][e] = acc[4][t][e];
                acc[3][t][e] = 0.f;
                acc[4][t][e] = 0.f;
            }
        }
    }
    asm volatile("cp.async.wait_group 0;" ::: "memory");

    bool bad = false;
    if (FAST) bad = out_of_range(xmax, 0x2c00u) && nsteps > 0;
    return bad;
}

template <bool FAST>
__device__ __forceinline__ bool run_block(const float* __restrict__ x, const float* __restrict__ w, float* __restrict__ out, float* sm, int b, int N, int G, int D, int H, int W, int WT, int B0, int per0, int B1, int per1) {
    if (b < G * B0) {
        const int g = b / B0;
        return stream_rows<1, FAST>(x, w, out, sm, g, b - g * B0, per0, N, G, D, H, W, WT);
    }
    b -= G * B0;
    const int g = b / B1;
    return stream_rows<2, FAST>(x, w, out, sm, g, b - g * B1, per1, N, G, D, H, W, WT);
}

__global__ void __launch_bounds__(128, 2) convt_stream(const float* __restrict__ x, const float* __restrict__ w, float* __restrict__ out, int N, int G, int D, int H, int W, int WT, int B0, int per0, int B1, int per1) {
    // Ring: [7 stages][4 warps][2 planes][8 channels][24 floats]
    __shared__ float4 smem[2832];
    float* sm = (float*)smem;
    const bool bad = run_block<true>(x, w, out, sm, (int)blockIdx.x, N, G, D, H, W, WT, B0, per0, B1, per1);
    if (__syncthreads_or(bad ? 1 : 0)) {
        // Read the block index again so that nothing stays live across the fast pass.
        int b;
        asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(b));
        run_block<false>(x, w, out, sm, b, N, G, D, H, W, WT, B0, per0, B1, per1);
    }
}

__global__ void convt_generic(const float* __restrict__ x, const float* __restrict__ w, float* __restrict__ out, int N, int G, int CI, int CO, int D, int H, int W, int OD, int OH, int OW, int KD, int KH, int KW, int SD, int SH, int SW, int PD, int PH, int PW) {
    long long idx = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    long long t = idx;
    int ow = t % OW; t /= OW;
    int oh = t % OH; t /= OH;
    int od = t % OD; t /= OD;
    int oc = t % CO; t /= CO;
    int g = t % G; t /= G;
    if (t >= N) return;
    long long S = (long long)D * H * W;
    long long K = (long long)KD * KH * KW;
    const float* xb = x + (t * G + g) * CI * S;
    const float* wb = w + ((long long)g * CI * CO + oc) * K;
    float s = 0.f;
    for (int kd = (od + PD) % SD; kd < KD; kd += SD) {
        int id = (od + PD - kd) / SD;
        if (id < 0 || id >= D) continue;
        for (int kh = (oh + PH) % SH; kh < KH; kh += SH) {
            int ih = (oh + PH - kh) / SH;
            if (ih < 0 || ih >= H) continue;
            for (int kw = (ow + PW) % SW; kw < KW; kw += SW) {
                int iw = (ow + PW - kw) / SW;
                if (iw < 0 || iw >= W) continue;
                const float* xp = xb + ((long long)id * H + ih) * W + iw;
                const float* wq = wb + (kd * KH + kh) * KW + kw;
                for (int c = 0; c < CI; c++) s = fmaf(xp[c * S], wq[c * K * CO], s);
            }
        }
    }
    out[idx] = s;
}
'''

lib = cuda.compile(SRC)


def _partition(blocks, rows, wt):
    chunks = max(1, blocks * 4 // wt)
    per = (rows + chunks - 1) // chunks
    chunks = (rows + per - 1) // per
    return (chunks * wt + 3) // 4, per


class ModelNew(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel_size: tuple, stride: tuple = (1, 1, 1), padding: tuple = (0, 0, 0), output_padding: tuple = (0, 0, 0), groups: int = 1, bias: bool = False):
        super().__init__()
        self.conv_transpose3d = nn.ConvTranspose3d(in_channels, out_channels, kernel_size, stride=stride, padding=padding, output_padding=output_padding, groups=groups, bias=bias)
        c = self.conv_transpose3d
        self.fast = (
            tuple(c.kernel_size) == (3, 5, 7)
            and tuple(c.stride) == (2, 2, 2)
            and tuple(c.padding) == (1, 2, 3)
            and tuple(c.output_padding) == (1, 1, 1)
            and in_channels == 8 * groups
            and out_channels == 8 * groups
        )
        self.sms = 0

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.dim() == 4:
            return self.forward(x.unsqueeze(0)).squeeze(0)
        c = self.conv_transpose3d
        w = c.weight.detach().contiguous()
        assert x.is_cuda and x.dim() == 5
        assert x.dtype == torch.float32 and w.dtype == torch.float32
        x = x.contiguous()
        N, C, D, H, W = x.shape
        assert C == c.in_channels
        G = c.groups
        WP = (W + 3) // 4 * 4

        if self.fast and 0 < N * C * D * H * WP < (1 << 28):
            if WP != W:
                xp = x.new_zeros((N, C, D, H, WP))
                xp[..., :W] = x
                x = xp
            if x.data_ptr() % 16:
                x = x.clone()
            if w.data_ptr() % 16:
                w = w.clone()
            if not self.sms:
                self.sms = torch.cuda.get_device_properties(x.device).multi_processor_count
            out = x.new_empty((N, C, 2 * D, 2 * H, 2 * WP))
            WT = (WP + 15) // 16
            rows = N * D * (H + 1)
            bg = max(2, 2 * self.sms // G)
            even = max(1, (bg * 4 + 5) // 11)
            B0, per0 = _partition(even, rows, WT)
            B1, per1 = _partition(bg - even, rows, WT)
            lib.convt_stream[G * (B0 + B1), 128](x, w, out, N, G, D, H, WP, WT, B0, per0, B1, per1)
            if WP != W:
                out = out[..., :2 * W].contiguous()
        else:
            k, s, p, op = c.kernel_size, c.stride, c.padding, c.output_padding
            OD, OH, OW = [(v - 1) * s[i] - 2 * p[i] + k[i] + op[i] for i, v in enumerate((D, H, W))]
            out = x.new_empty((N, c.out_channels, OD, OH, OW))
            if out.numel() > 0:
                lib.convt_generic[(out.numel() + 255) // 256, 256](
                    x, w, out, N, G, C // G, c.out_channels // G, D, H, W, OD, OH, OW,
                    k[0], k[1], k[2], s[0], s[1], s[2], p[0], p[1], p[2])

        if c.bias is not None:
            out += c.bias.detach().view(1, -1, 1, 1, 1)
        return out
