import torch
import torch.nn as nn
from harness_min import cuda

SRC = r'''
#define PA 0.70710678118654752f
#define PB 1.41421356237309505f

__device__ __forceinline__ unsigned pack2(float lo, float hi) {
    unsigned r;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(hi), "f"(lo));
    return r;
}

// (a, b) = h + l, both packed fp16 pairs
__device__ __forceinline__ void split2(float a, float b, unsigned& h, unsigned& l) {
    h = pack2(a, b);
    unsigned short ha = (unsigned short)(h & 0xffffu);
    unsigned short hb = (unsigned short)(h >> 16);
    float fa, fb;
    asm("cvt.f32.f16 %0, %1;" : "=f"(fa) : "h"(ha));
    asm("cvt.f32.f16 %0, %1;" : "=f"(fb) : "h"(hb));
    l = pack2(a - fa, b - fb);
}

__device__ __forceinline__ float fex2(float v) {
    float r;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(v));
    return r;
}

__device__ __forceinline__ float frcp(float v) {
    float r;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(v));
    return r;
}

__device__ __forceinline__ float act(float v) {
    float e = fex2(fminf(v, 20.0f) * 1.4426950408889634f);
    float n = e * (e + 2.0f);
    float m = v * (n * frcp(n + 2.0f));
    return fmaf(-2.0f, frcp(fex2(m * 2.8853900817779268f) + 1.0f), 1.0f);
}

__device__ __forceinline__ uint4 ldw(const uint4* p) {
    uint4 r;
    asm volatile("ld.global.nc.v4.u32 {%0,%1,%2,%3}, [%4];"
        : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "l"(p));
    return r;
}

__device__ __forceinline__ void ldm(unsigned (&b)[4], unsigned addr) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
        : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3]) : "r"(addr) : "memory");
}

__device__ __forceinline__ void mma16(float (&c)[4], const uint4& a, unsigned b0, unsigned b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

// One stage: 6 rows x 4 planes (hi0, hi1, lo0, lo1) x 64 slots x 16 bytes, contiguous.
__device__ __forceinline__ void load_stage(unsigned dst, const uint4* src) {
    #pragma unroll
    for (int i = 0; i < 12; i++) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
            :: "r"(dst + (unsigned)(i * 2048)), "l"(src + i * 128) : "memory");
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// The three kh taps of one kw, high and low parts.
__device__ __forceinline__ void load_taps(uint4 (&a)[3][2], const uint4* p) {
    #pragma unroll
    for (int kh = 0; kh < 3; kh++) {
        a[kh][0] = ldw(p + kh * 64);
        a[kh][1] = ldw(p + kh * 64 + 32);
    }
}

// Filter transform, times 256. Order of the points: +a, -a, +b, -b, 0, infinity.
__device__ __forceinline__ float wtrans(const float* s, int p) {
    float g0 = s[0], g1 = s[9], g2 = s[18];
    float sg = (p & 1) ? -1.0f : 1.0f;
    if (p < 2) return fmaf(sg * PA, g1, fmaf(0.5f, g2, g0)) * (-256.0f / 1.5f);
    if (p < 4) return fmaf(sg * PB, g1, fmaf(2.0f, g2, g0)) * (256.0f / 6.0f);
    return (p == 4 ? g0 : g2) * 256.0f;
}

// All the stages of one Winograd point.
__device__ __forceinline__ void run_point(float (&acc)[4][2][4], uint4 (&A)[3][3][2], const uint4*& src, const uint4*& wp, int& s, int CB, int stride, unsigned sd, unsigned la0, unsigned la1, bool last) {
    #pragma unroll 1
    for (int left = CB; left > 0; left--) {
        asm volatile("cp.async.wait_group 0;" ::: "memory");
        __syncthreads();
        const unsigned a0 = la0 + (unsigned)s;
        const unsigned a1 = la1 + (unsigned)s;
        s = 24576 - s;
        unsigned B[2][2][4];
        ldm(B[0][0], a0);
        ldm(B[0][1], a0 + 12288u);
        load_taps(A[2], wp + 384);
        #pragma unroll
        for (int t = 0; t < 12; t++) {
            const int c = t / 3;
            const int p = t % 3;
            if (t < 11) {
                const int cn = (t + 1) / 3;
                const int pn = (t + 1) % 3;
                const unsigned ad = (cn < 2 ? a0 : a1) + (unsigned)((cn & 1) * 512 + pn * 4096);
                ldm(B[(t + 1) & 1][0], ad);
                ldm(B[(t + 1) & 1][1], ad + 12288u);
            }
            if (t == 1) {
                if (!last || left > 1) load_stage(sd + (unsigned)s, src);
                src += stride;
            }
            if (t == 6) load_taps(A[0], wp + 576);
            if (t == 9) load_taps(A[1], wp + 768);
            // Products: low x high, high x low, high x high.
            #pragma unroll
            for (int k = 0; k < 3; k++) {
                #pragma unroll
                for (int j = 0; j < 2; j++) {
                    const int kw = c - j;
                    if (kw >= 0 && kw < 3) {
                        #pragma unroll
                        for (int o = 0; o < 4; o++) {
                            const int kh = (p - o + 6) % 3;
                            const int rb = (o + kh) / 3;
                            const int bi = (k == 1) ? 2 : 0;
                            mma16(acc[o][j], A[(kw + 3) % 3][kh][k == 0 ? 1 : 0],
                                  B[t & 1][rb][bi], B[t & 1][rb][bi + 1]);
                        }
                    }
                }
            }
        }
        wp += 576;
    }
}

// NCDHW fp32 to [N][TD][TW][point][C/16][H][hi0,hi1,lo0,lo1][even,odd][32][8] fp16
__global__ void pack_x(const float* x, float* xh, int* flag, int C, int D, int H, int W, int total) {
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i >= total) return;
    const int TD = (D + 1) >> 2, TW = (W + 59) / 62;
    const int C8 = C >> 3, CB = C >> 4;
    const int col = i & 63;
    int q = i >> 6;
    const int h = q % H; q /= H;
    const int c = q % C8; q /= C8;
    const int tile = q;
    const int tw = q % TW; q /= TW;
    const int d0 = (q % TD) * 4;
    const int n = q / TD;
    const int HW = H * W;
    const long long cs = (long long)D * HW;
    const float* s = x + ((long long)n * C + c * 8) * cs + (long long)d0 * HW + h * W + min(tw * 62 + col, W - 1);

    float v[6][8];
    #pragma unroll
    for (int k = 0; k < 6; k++) {
        const bool inside = d0 + k < D;
        #pragma unroll
        for (int j = 0; j < 8; j++) v[k][j] = inside ? s[j * cs + (long long)k * HW] : 0.0f;
    }

    bool bad = false;
    #pragma unroll
    for (int j = 0; j < 8; j++) {
        const float e0 = v[0][j], e1 = v[1][j], e2 = v[2][j], e3 = v[3][j], e4 = v[4][j], e5 = v[5][j];
        const float ea = fmaf(-2.0f, e2, e4), oa = fmaf(-2.0f, e1, e3);
        const float eb = fmaf(-0.5f, e2, e4), ob = fmaf(-0.5f, e1, e3);
        v[0][j] = fmaf(PA, oa, ea);
        v[1][j] = fmaf(-PA, oa, ea);
        v[2][j] = fmaf(PB, ob, eb);
        v[3][j] = fmaf(-PB, ob, eb);
        v[4][j] = fmaf(-2.5f, e2, e0 + e4);
        v[5][j] = fmaf(-2.5f, e3, e1 + e5);
        #pragma unroll
        for (int k = 0; k < 6; k++) bad |= !(fabsf(v[k][j]) <= 65504.0f);
    }

    const long long ps = (long long)CB * H * 256;
    uint4* o = (uint4*)xh + (long long)tile * 6 * ps + ((long long)(c >> 1) * H + h) * 256
             + (c & 1) * 64 + (col & 1) * 32 + (col >> 1);
    #pragma unroll
    for (int k = 0; k < 6; k++) {
        uint4 hi, lo;
        split2(v[k][0], v[k][1], hi.x, lo.x);
        split2(v[k][2], v[k][3], hi.y, lo.y);
        split2(v[k][4], v[k][5], hi.z, lo.z);
        split2(v[k][6], v[k][7], hi.w, lo.w);
        o[k * ps] = hi;
        o[k * ps + 128] = lo;
    }
    if (bad) *flag = 1;
}

// Weights to [Co/16][point][C/16][kw][kh][hi,lo][lane][reg]
__global__ void pack_w(const float* w, float* wh, int* flag, int C, int total) {
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i >= total) return;
    int r = i & 3;
    int lane = (i >> 2) & 31;
    int q = i >> 7;
    int kh = q % 3; q /= 3;
    int kw = q % 3; q /= 3;
    int CB = C >> 4;
    int cb = q % CB; q /= CB;
    int p = q % 6; q /= 6;
    int co = q * 16 + (lane >> 2) + (r & 1) * 8;
    int ci = cb * 16 + (lane & 3) * 2 + (r >> 1) * 8;
    const float* s = w + ((long long)co * C + ci) * 27 + kh * 3 + kw;
    float a = wtrans(s, p);
    float b = wtrans(s + 27, p);
    unsigned h, l;
    split2(a, b, h, l);
    unsigned* o = (unsigned*)wh + (long long)(i >> 7) * 256 + (i & 127);
    o[0] = h;
    o[128] = l;
    if (!(fabsf(a) <= 65504.0f) || !(fabsf(b) <= 65504.0f)) *flag = 1;
}

// One block: 16 channels x 4 planes x 4 rows x 62 columns, 128 threads.
__global__ void conv_main(const float* xh, const float* wh, const float* bias, float* out, const float* x, const float* w, const int* flag, int C, int Co, int D, int H, int W) {
    __shared__ uint4 sm[2 * 1536];
    const int tid = threadIdx.x;
    const int lane = tid & 31;
    const int warp = tid >> 5;
    const int OD = D - 2, OH = H - 2, OW = W - 2;
    const int TW = (OW + 61) / 62, TH = (OH + 3) >> 2, TD = (OD + 3) >> 2, NB = Co >> 4;
    const int wide = *flag;
    unsigned q = blockIdx.x;
    const int cob = (int)(q % (unsigned)NB); q /= (unsigned)NB;
    const int h0 = (int)(q % (unsigned)TH) * 4; q /= (unsigned)TH;
    const int tile = (int)q;
    const int w0 = (int)(q % (unsigned)TW) * 62; q /= (unsigned)TW;
    const int d0 = (int)(q % (unsigned)TD) * 4;
    const int n = (int)(q / (unsigned)TD);

    const int CB = C >> 4;
    const int stride = H * 256;
    const uint4* src = (const uint4*)xh + (long long)tile * 6 * CB * stride + h0 * 256 + tid;
    const uint4* wp = (const uint4*)wh + (long long)cob * 6 * CB * 576 + lane;
    const unsigned sb = (unsigned)__cvta_generic_to_shared(sm);
    const unsigned sd = sb + (unsigned)(tid * 16);

    load_stage(sd, src);
    src += stride;

    uint4 A[3][3][2];
    load_taps(A[0], wp);
    load_taps(A[1], wp + 192);

    if (wide) {
        // Operands outside the fp16 range: plain fp32.
        asm volatile("cp.async.wait_group 0;" ::: "memory");
        const int HW = H * W;
        #pragma unroll 1
        for (int e = tid; e < 64 * 256; e += 128) {
            int ch = cob * 16 + (e >> 10);
            int od = d0 + ((e >> 8) & 3);
            int oh = h0 + ((e >> 6) & 3);
            int ow = w0 + (e & 63);
            if ((e & 63) < 62 && od < OD && oh < OH && ow < OW) {
                float a = 0.0f;
                const float* ws = w + (long long)ch * C * 27;
                #pragma unroll 1
                for (int k = 0; k < C * 3; k++) {
                    const float* xs = x + (((long long)n * C + k / 3) * D + od + k % 3) * HW + oh * W + ow;
                    float part = 0.0f;
                    #pragma unroll
                    for (int j = 0; j < 9; j++) part = fmaf(xs[(j / 3) * W + j % 3], ws[k * 9 + j], part);
                    a += part;
                }
                out[((((long long)n * Co + ch) * OD + od) * OH + oh) * OW + ow] = act(a + bias[ch]);
            }
        }
        return;
    }

    float acc[4][4][2][4];
    #pragma unroll
    for (int m = 0; m < 4; m++) {
        #pragma unroll
        for (int r = 0; r < 4; r++) {
            #pragma unroll
            for (int e = 0; e < 8; e++) acc[m][r][e >> 2][e & 3] = 0.0f;
        }
    }

    const int slot = warp * 8 + (lane & 7);
    const unsigned lb = sb + (unsigned)((lane >> 3) * 1024);
    const unsigned la0 = lb + (unsigned)(slot * 16);
    const unsigned la1 = lb + (unsigned)(min(slot + 1, 31) * 16);
    int s = 0;

    run_point(acc[0], A, src, wp, s, CB, stride, sd, la0, la1, false);
    run_point(acc[1], A, src, wp, s, CB, stride, sd, la0, la1, false);
    run_point(acc[2], A, src, wp, s, CB, stride, sd, la0, la1, false);
    run_point(acc[3], A, src, wp, s, CB, stride, sd, la0, la1, false);

    // Output transform of the four symmetric points, in place.
    #pragma unroll
    for (int r = 0; r < 4; r++) {
        #pragma unroll
        for (int e = 0; e < 8; e++) {
            const int j = e >> 2, k = e & 3;
            const float s1 = acc[0][r][j][k] + acc[1][r][j][k];
            const float t1 = acc[0][r][j][k] - acc[1][r][j][k];
            const float s2 = acc[2][r][j][k] + acc[3][r][j][k];
            const float t2 = acc[2][r][j][k] - acc[3][r][j][k];
            acc[0][r][j][k] = s1 + s2;
            acc[1][r][j][k] = fmaf(PA, t1, PB * t2);
            acc[2][r][j][k] = fmaf(0.5f, s1, 2.0f * s2);
            acc[3][r][j][k] = fmaf(0.5f * PA, t1, (2.0f * PB) * t2);
        }
    }

    run_point(acc[0], A, src, wp, s, CB, stride, sd, la0, la1, false);
    run_point(acc[3], A, src, wp, s, CB, stride, sd, la0, la1, true);

    const int g = lane >> 2, t = lane & 3;
    const float b0 = bias[cob * 16 + g];
    const float b1 = bias[cob * 16 + g + 8];
    __syncthreads();

    const float inv = 1.0f / 256.0f;
    const int oh = h0 + warp;
    const int ow = w0 + lane * 2;
    const bool ok = (lane < 31) && (oh < OH) && (ow < OW);
    const bool even = (OW & 1) == 0;
    const int OHW = OH * OW;
    const long long ocs = (long long)OD * OHW;
    float* op = out + ((long long)n * Co + cob * 16) * ocs + (long long)d0 * OHW + oh * OW + ow;
    #pragma unroll
    for (int m = 0; m < 4; m++) {
        if (d0 + m < OD) {
            float* buf = (float*)sm + (m & 1) * (16 * 272);
            #pragma unroll
            for (int r = 0; r < 4; r++) {
                float* p = buf + g * 272 + r * 64 + warp * 16 + t * 4;
                float4 u, v;
                u.x = act(fmaf(acc[m][r][0][0], inv, b0));
                u.y = act(fmaf(acc[m][r][1][0], inv, b0));
                u.z = act(fmaf(acc[m][r][0][1], inv, b0));
                u.w = act(fmaf(acc[m][r][1][1], inv, b0));
                v.x = act(fmaf(acc[m][r][0][2], inv, b1));
                v.y = act(fmaf(acc[m][r][1][2], inv, b1));
                v.z = act(fmaf(acc[m][r][0][3], inv, b1));
                v.w = act(fmaf(acc[m][r][1][3], inv, b1));
                *(float4*)p = u;
                *(float4*)(p + 8 * 272) = v;
            }
            __syncthreads();
            if (ok) {
                const float* p = buf + warp * 64 + lane * 2;
                if (even) {
                    float2 v[16];
                    #pragma unroll
                    for (int c = 0; c < 16; c++) v[c] = *(const float2*)(p + c * 272);
                    #pragma unroll
                    for (int c = 0; c < 16; c++) *(float2*)(op + c * ocs) = v[c];
                } else {
                    #pragma unroll 1
                    for (int c = 0; c < 16; c++) {
                        op[c * ocs] = p[c * 272];
                        if (ow + 1 < OW) op[c * ocs + 1] = p[c * 272 + 1];
                    }
                }
            }
        }
        op += OHW;
    }
}

__global__ void act_only(float* y, int total) {
    long long i = (long long)blockIdx.x * 256 + threadIdx.x;
    if (i < total) y[i] = act(y[i]);
}
'''

lib = cuda.compile(SRC)


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride=1, padding=0):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size, stride=stride, padding=padding)

    def forward(self, x):
        conv = self.conv
        assert x.is_cuda and x.dtype == torch.float32
        assert conv.weight.dtype == torch.float32
        C, Co = conv.in_channels, conv.out_channels
        fast = (
            x.dim() == 5
            and tuple(conv.kernel_size) == (3, 3, 3)
            and tuple(conv.stride) == (1, 1, 1)
            and tuple(conv.padding) == (0, 0, 0)
            and C % 16 == 0
            and Co % 16 == 0
            and 0 < x.numel() < 2 ** 31
        )
        if not fast:
            y = conv(x).detach().contiguous()
            total = y.numel()
            assert total < 2 ** 31
            if total:
                lib.act_only[(total + 255) // 256, 256](y, total)
            return y

        x = x.detach().contiguous()
        N, Cx, D, H, W = x.shape
        assert Cx == C and min(D, H, W) >= 3
        w = conv.weight.detach().contiguous()
        b = conv.bias.detach().contiguous()
        dev = x.device
        OD, OH, OW = D - 2, H - 2, W - 2
        TD, TH, TW = (OD + 3) // 4, (OH + 3) // 4, (OW + 61) // 62

        nx = N * TD * TW * (C // 8) * H * 64
        nw = (Co // 16) * 6 * (C // 16) * 9 * 128
        blocks = N * TD * TW * TH * (Co // 16)
        assert max(nx, nw, blocks, H * 256) < 2 ** 31 - 256

        flag = torch.zeros(1, device=dev, dtype=torch.int32)
        # Raw storage for the high and low fp16 parts, padded for the halo rows and the prefetch.
        xh = torch.empty(nx * 48 + 4096, device=dev, dtype=torch.float32)
        wh = torch.empty(nw * 2 + 4096, device=dev, dtype=torch.float32)
        out = torch.empty((N, Co, OD, OH, OW), device=dev, dtype=torch.float32)

        lib.pack_x[(nx + 255) // 256, 256](x, xh, flag, C, D, H, W, nx)
        lib.pack_w[(nw + 255) // 256, 256](w, wh, flag, C, nw)
        lib.conv_main[blocks, 128](xh, wh, b, out, x, w, flag, C, Co, D, H, W)
        return out
