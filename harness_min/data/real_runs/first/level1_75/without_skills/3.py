import torch
import torch.nn as nn
from harness_min import cuda

SRC = r'''
__device__ __forceinline__ void mma8(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void split_tf32(float v, unsigned &hi, unsigned &lo) {
    hi = __float_as_uint(v) & 0xffffe000u;
    lo = __float_as_uint(v - __uint_as_float(hi));
}

// Predicated streaming store of four zeros, done when left > 0.
__device__ __forceinline__ void zero4(float* p, int left) {
    asm volatile("{\n"
                 ".reg .pred q;\n"
                 "setp.gt.s32 q, %1, 0;\n"
                 "@q st.global.cs.v4.f32 [%0], {%2,%2,%2,%2};\n"
                 "}\n"
                 :: "l"(p), "r"(left), "f"(0.f));
}

extern "C" __global__ void __launch_bounds__(256, 2)
convt_fast(const float* __restrict__ x, const float* __restrict__ w, float* __restrict__ out,
           int H, int W, int G, int NG) {
    __shared__ float4 sw4[8 * 62];
    __shared__ float4 so4[8 * 193];
    const float* sw = (const float*)sw4;

    const int tid = threadIdx.x;
    const int lane = tid & 31, warp = tid >> 5;
    const int gid = lane >> 2, tig = lane & 3;
    const int ng = blockIdx.x / H;
    const int r = blockIdx.x - ng * H;
    const int g = ng % G;
    const int Wo = 3 * W - 2;

    const float4* wg = (const float4*)w + g * 480;
    const float4 w0 = wg[tid];
    float4 w1 = make_float4(0.f, 0.f, 0.f, 0.f);
    if (tid < 224) w1 = wg[tid + 256];

    float xv[3][2][5];
    const int j = warp * 32 + gid * 4;
    #pragma unroll
    for (int kh = 0; kh < 3; kh++) {
        const int ih = r + 1 - kh;
        const bool ok = (ih >= 0) && (ih < H);
        #pragma unroll
        for (int c = 0; c < 2; c++) {
            const float* p = x + ((long long)(ng * 8 + tig + 4 * c) * H + ih) * W + j;
            float4 v = make_float4(0.f, 0.f, 0.f, 0.f);
            float nx = 0.f;
            if (ok && j < W) v = *(const float4*)p;
            if (ok && j + 4 < W) nx = p[4];
            xv[kh][c][0] = v.x;
            xv[kh][c][1] = v.y;
            xv[kh][c][2] = v.z;
            xv[kh][c][3] = v.w;
            xv[kh][c][4] = nx;
        }
    }

    // Bring the input of a later block into L2.
    if (ng + 3 < NG && lane * 8 < W) {
        const float* p = x + ((long long)((ng + 3) * 8 + warp) * H + r) * W + lane * 8;
        asm volatile("prefetch.global.L2 [%0];" :: "l"(p));
    }

    // The whole lines of the zero row of channel `warp`, while the loads are in flight.
    {
        const long long e = ((long long)(ng * 16 + warp) * (2 * H + 1) + 2 * r + 2) * Wo;
        const long long b = ((e + 31) & ~31LL) + lane * 4;
        const int left = (int)(((e + Wo) & ~31LL) - b);
        #pragma unroll
        for (int i = 0; i < 6; i++) zero4(out + b + i * 128, left - i * 128);
    }

    sw4[tid + 2 * (tid / 60)] = w0;
    if (tid < 224) sw4[tid + 256 + 2 * ((tid + 256) / 60)] = w1;
    __syncthreads();

    // The zero row of channel `warp + 8` is written during the MMA loop.
    const long long ze = ((long long)(ng * 16 + 8 + warp) * (2 * H + 1) + 2 * r + 2) * Wo;
    const long long zb = ((ze + 31) & ~31LL) + lane * 4;
    const int zleft = (int)(((ze + Wo) & ~31LL) - zb);
    float* zp = out + zb;

    float acc[12][4];
    #pragma unroll
    for (int i = 0; i < 12; i++) {
        #pragma unroll
        for (int k = 0; k < 4; k++) acc[i][k] = 0.f;
    }

    const float* wp = sw + tig * 248 + gid * 15;
    #pragma unroll
    for (int kh = 0; kh < 3; kh++) {
        unsigned bh[2][5], bl[2][5];
        #pragma unroll
        for (int c = 0; c < 2; c++) {
            #pragma unroll
            for (int t = 0; t < 5; t++) split_tf32(xv[kh][c][t], bh[c][t], bl[c][t]);
        }
        #pragma unroll
        for (int kw = 0; kw < 5; kw++) {
            const int tap = kh * 5 + kw;
            const int p = (kw + 1) % 3;
            const int s = kw < 2 ? 1 : 0;
            unsigned ah[4], al[4];
            split_tf32(wp[tap], ah[0], al[0]);
            split_tf32(wp[tap + 120], ah[1], al[1]);
            split_tf32(wp[tap + 992], ah[2], al[2]);
            split_tf32(wp[tap + 1112], ah[3], al[3]);
            #pragma unroll
            for (int t = 0; t < 4; t++) mma8(acc[3 * t + p], al, bh[0][t + s], bh[1][t + s]);
            #pragma unroll
            for (int t = 0; t < 4; t++) mma8(acc[3 * t + p], ah, bl[0][t + s], bl[1][t + s]);
            #pragma unroll
            for (int t = 0; t < 4; t++) mma8(acc[3 * t + p], ah, bh[0][t + s], bh[1][t + s]);
            if (kw == 1 || kw == 3) {
                const int i = kh * 2 + (kw >> 1);
                zero4(zp + i * 128, zleft - i * 128);
            }
        }
    }

    #pragma unroll
    for (int h = 0; h < 2; h++) {
        if (h) __syncthreads();
        float4* sp = so4 + gid * 193 + warp * 24 + tig * 6;
        #pragma unroll
        for (int e = 0; e < 2; e++) {
            #pragma unroll
            for (int q = 0; q < 3; q++) {
                sp[e * 3 + q] = make_float4(acc[4 * q][2 * h + e], acc[4 * q + 1][2 * h + e],
                                            acc[4 * q + 2][2 * h + e], acc[4 * q + 3][2 * h + e]);
            }
        }
        __syncthreads();

        const long long d = ((long long)(ng * 16 + h * 8 + warp) * (2 * H + 1) + 2 * r + 1) * Wo;
        float* op = out + d;
        const int first = -(int)(d & 31);
        const int mid = ((Wo - first + 31) & ~31) + first;
        const int last = 2 * Wo - (int)((d + 2 * Wo) & 31);
        const float* row = (const float*)(so4 + warp * 193);
        const float2 z = make_float2(0.f, 0.f);
        #pragma unroll
        for (int i = 0; i < 7; i++) {
            const int o = first + lane * 4 + i * 128;
            float2 a = z, b = z;
            if ((unsigned)o < (unsigned)Wo) a = *(const float2*)(row + o);
            if ((unsigned)(o + 2) < (unsigned)Wo) b = *(const float2*)(row + o + 2);
            if (o < mid) __stcs((float4*)(op + o), make_float4(a.x, a.y, b.x, b.y));
        }
        if (r == 0) {
            for (int o = -Wo + lane * 2; o < first; o += 64) *(float2*)(op + o) = z;
        }
        if (r == H - 1) {
            const int o = last + lane * 2;
            if (o < 2 * Wo) *(float2*)(op + o) = z;
        }
    }
}

extern "C" __global__ void convt_any(const float* __restrict__ x, const float* __restrict__ w,
        const float* __restrict__ bias, float* __restrict__ out, int has_bias,
        int Cin, int Cout, int G, int H, int W, int Ho, int Wo, int KH, int KW,
        int SH, int SW, int PH, int PW, int DH, int DW) {
    const int oh = blockIdx.x % Ho;
    const int plane = blockIdx.x / Ho;
    const int oc = plane % Cout, n = plane / Cout;
    const int icg = Cin / G, ocg = Cout / G;
    const int g = oc / ocg, ol = oc % ocg;
    for (int ow = threadIdx.x; ow < Wo; ow += blockDim.x) {
        float a = has_bias ? bias[oc] : 0.f;
        for (int kh = 0; kh < KH; kh++) {
            const int th = oh + PH - kh * DH;
            if (th < 0 || th % SH != 0 || th / SH >= H) continue;
            const int ih = th / SH;
            for (int kw = 0; kw < KW; kw++) {
                const int tw = ow + PW - kw * DW;
                if (tw < 0 || tw % SW != 0 || tw / SW >= W) continue;
                const int iw = tw / SW;
                for (int c = 0; c < icg; c++) {
                    const int ic = g * icg + c;
                    a += x[(((long long)n * Cin + ic) * H + ih) * W + iw] *
                         w[(((long long)ic * ocg + ol) * KH + kh) * KW + kw];
                }
            }
        }
        out[(long long)blockIdx.x * Wo + ow] = a;
    }
}
'''

lib = cuda.compile(SRC)


class ModelNew(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel_size: tuple, stride: tuple = (1, 1), padding: tuple = (0, 0), dilation: tuple = (1, 1), groups: int = 1, bias: bool = False):
        super().__init__()
        self.conv_transpose2d = nn.ConvTranspose2d(in_channels, out_channels, kernel_size, stride=stride, padding=padding, dilation=dilation, groups=groups, bias=bias)
        c = self.conv_transpose2d
        self._fast = (
            tuple(c.kernel_size) == (3, 5)
            and tuple(c.stride) == (2, 3)
            and tuple(c.padding) == (1, 2)
            and tuple(c.dilation) == (2, 1)
            and in_channels == 8 * groups
            and out_channels == 16 * groups
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        c = self.conv_transpose2d
        if x.dim() == 3:
            return self.forward(x.unsqueeze(0)).squeeze(0)
        assert x.is_cuda and x.dim() == 4 and x.shape[1] == c.in_channels
        assert x.dtype == torch.float32 and c.weight.dtype == torch.float32
        x = x.contiguous()
        w = c.weight.detach().contiguous()
        N, Cin, H, W = x.shape
        KH, KW = c.kernel_size
        SH, SW = c.stride
        PH, PW = c.padding
        DH, DW = c.dilation
        G, Cout = c.groups, c.out_channels
        Ho = (H - 1) * SH - 2 * PH + DH * (KH - 1) + 1
        Wo = (W - 1) * SW - 2 * PW + DW * (KW - 1) + 1
        assert H > 0 and W > 0 and Ho > 0 and Wo > 0
        assert N * Cout * Ho < 2 ** 31
        out = torch.empty((N, Cout, Ho, Wo), device=x.device, dtype=x.dtype)
        if N == 0:
            return out
        if (self._fast and c.bias is None and W % 4 == 0 and 12 <= W <= 256
                and x.data_ptr() % 16 == 0 and w.data_ptr() % 16 == 0):
            lib.convt_fast[N * G * H, 256](x, w, out, H, W, G, N * G)
        else:
            has_bias = c.bias is not None
            b = c.bias.detach().contiguous() if has_bias else w
            lib.convt_any[N * Cout * Ho, 256](
                x, w, b, out, int(has_bias), Cin, Cout, G, H, W, Ho, Wo,
                KH, KW, SH, SW, PH, PW, DH, DW)
        return out
