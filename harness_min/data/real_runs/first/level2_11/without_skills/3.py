import math
import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl
from harness_min import cuda


class _Gen:
    """Straight-line FFT code generator. None is a symbolic zero."""

    def __init__(self):
        self.lines = []
        self.n = 0

    def emit(self, s):
        self.lines.append(s)

    def text(self):
        t = "\n".join(self.lines) + "\n"
        self.lines = []
        return t

    def var(self, expr, ty="float"):
        self.n += 1
        name = "v%d" % self.n
        self.emit("const %s %s = %s;" % (ty, name, expr))
        return name

    def lin(self, *terms):
        terms = [(c, v) for c, v in terms if v is not None and abs(c) > 1e-12]
        if not terms:
            return None
        if len(terms) == 1 and terms[0][0] == 1:
            return terms[0][1]
        s = ""
        for c, v in terms:
            if c < 0:
                s += " - "
            elif s:
                s += " + "
            s += v if abs(c) == 1 else "%.9ef * %s" % (abs(c), v)
        return self.var(s)

    def axpy(self, a, c, b):  # a + c*b
        return (self.lin((1, a[0]), (c, b[0])), self.lin((1, a[1]), (c, b[1])))

    def aipy(self, a, c, b):  # a + i*c*b
        return (self.lin((1, a[0]), (-c, b[1])), self.lin((1, a[1]), (c, b[0])))

    def rot(self, a, ang):
        c, s = math.cos(ang), math.sin(ang)
        return (self.lin((c, a[0]), (-s, a[1])), self.lin((s, a[0]), (c, a[1])))

    def f3(self, x, s):
        t = self.axpy(x[1], 1, x[2])
        d = self.axpy(x[1], -1, x[2])
        m = self.axpy(x[0], -0.5, t)
        h = s * math.sqrt(3.0) / 2
        return [self.axpy(x[0], 1, t), self.aipy(m, h, d), self.aipy(m, -h, d)]

    def f4(self, x, s):
        a = self.axpy(x[0], 1, x[2])
        b = self.axpy(x[0], -1, x[2])
        c = self.axpy(x[1], 1, x[3])
        d = self.axpy(x[1], -1, x[3])
        return [self.axpy(a, 1, c), self.aipy(b, s, d), self.axpy(a, -1, c), self.aipy(b, -s, d)]

    def f9(self, x, s):
        sub = [self.f3(x[r::3], s) for r in range(3)]
        out = [None] * 9
        for k in range(3):
            col = self.f3([self.rot(sub[r][k], s * 2 * math.pi * r * k / 9) for r in range(3)], s)
            for q in range(3):
                out[k + 3 * q] = col[q]
        return out

    def f36(self, x, s):
        x = list(x) + [(None, None)] * (36 - len(x))
        st = [self.f4([x[(9 * a + 4 * b) % 36] for a in range(4)], s) for b in range(9)]
        res = [self.f9([st[b][k] for b in range(9)], s) for k in range(4)]
        return [tuple(v or "0.0f" for v in res[k % 4][k % 9]) for k in range(36)]

    def load2(self, expr):
        v = self.var(expr, "float2")
        return (v + ".x", v + ".y")


_FFT_SRC = r"""
__device__ __forceinline__ unsigned pack2(float a, float b) {
    unsigned r;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(b), "f"(a));
    return r;
}

__device__ __forceinline__ void put2(unsigned* p, float a, float b) {
    const unsigned h = pack2(a, b);
    p[0] = h;
    p[@CI@] = pack2(a - __uint_as_float(h << 16), b - __uint_as_float(h & 0xffff0000u));
}

// Offset of each input channel. Any value is valid, since its response is added back.
__global__ void chmean(const float* x, float* mu, int N) {
    __shared__ float sh[8];
    const int t = threadIdx.x;
    float s = 0.f;
    #pragma unroll
    for (int k = 0; k < 8; k++) {
        const int n = (k * N) >> 3;
        const float* p = x + ((size_t)n * @CI@ + blockIdx.x) * (@HI@ * @WI@);
        #pragma unroll
        for (int q = 0; q < 4; q++) {
            const int i = q * 256 + t;
            s += i < @HI@ * @WI@ ? p[i] : 0.f;
        }
    }
    #pragma unroll
    for (int o = 16; o > 0; o >>= 1) s += __shfl_xor_sync(0xffffffffu, s, o);
    if ((t & 31) == 0) sh[t >> 5] = s;
    __syncthreads();
    if (t == 0) {
        float r = 0.f;
        #pragma unroll
        for (int i = 0; i < 8; i++) r += sh[i];
        mu[blockIdx.x] = r / (float)(8 * @HI@ * @WI@);
    }
}

// Response of the convolution to the offsets, per output channel, row class and column.
__global__ void offresp(const float* w, const float* mu, float* T, float* shift, int train) {
    __shared__ double U[@KH@ * @KW@];
    const int t = threadIdx.x;
    const int co = blockIdx.x;
    for (int tap = t >> 5; tap < @KH@ * @KW@; tap += 8) {
        double s = 0.0;
        for (int ci = t & 31; ci < @CI@; ci += 32)
            s += (double)w[(tap * @CO@ + co) * @CI@ + ci] * (double)mu[ci];
        #pragma unroll
        for (int o = 16; o > 0; o >>= 1) s += __shfl_xor_sync(0xffffffffu, s, o);
        if ((t & 31) == 0) U[tap] = s;
    }
    __syncthreads();
    float centre = 0.f;
    if (train) {
        double s = 0.0;
        for (int i = @CRLO@; i <= @CRHI@; i++)
            for (int j = @CCLO@; j <= @CCHI@; j++) s += U[i * @KW@ + j];
        centre = (float)s;
    }
    if (t == 0) shift[co] = centre;
    const int rlo[@NCLS@] = {@RLO@};
    const int rhi[@NCLS@] = {@RHI@};
    for (int idx = t; idx < @NCLS@ * @W@; idx += 256) {
        const int cls = idx / @W@;
        const int c = idx % @W@ + @PADW@;
        const int jlo = max(0, c - @WI@ + 1);
        const int jhi = min(@KW@ - 1, c);
        double s = -(double)centre;
        for (int i = rlo[cls]; i <= rhi[cls]; i++)
            for (int j = jlo; j <= jhi; j++) s += U[i * @KW@ + j];
        T[co * (@NCLS@ * @W@) + idx] = (float)s;
    }
}

__global__ void wfft(const float* w, int* B) {
    const int idx = blockIdx.x * 256 + threadIdx.x;
    const int ci = idx % @CI@;
    const int co = (idx / @CI@) % @CO@;
    const int ky = idx / (@CI@ * @CO@);
    float pr[@KW@], pq[@KW@];
    #pragma unroll
    for (int j = 0; j < @KW@; j++) { pr[j] = 0.f; pq[j] = 0.f; }
    #pragma unroll
    for (int i = 0; i < @KH@; i++) {
        float s, c;
        sincospif(-(float)((ky * i) % 36) / 18.0f, &s, &c);
        s *= (1.0f / 1296.0f);
        c *= (1.0f / 1296.0f);
        #pragma unroll
        for (int j = 0; j < @KW@; j++) {
            const float u = w[((i * @KW@ + j) * @CO@ + co) * @CI@ + ci];
            pr[j] += u * c;
            pq[j] += u * s;
        }
    }
    const size_t fs = (size_t)4 * @CO@ * @CI@;
    unsigned* o = (unsigned*)B + (size_t)ky * 36 * fs + co * (4 * @CI@) + ci;
    @WBODY@
}

__global__ void xfft(const float* x, const float* mu, int* A, int N) {
    __shared__ float2 S[152 * 33];
    const int t = threadIdx.x;
    const int n = blockIdx.x / (@CI@ / 8);
    const int c0 = (blockIdx.x % (@CI@ / 8)) * 8;
    {
        const int ch = t >> 5;
        const int col = t & 31;
        if (col < @WI@) {
            const float* p = x + ((size_t)n * @CI@ + c0 + ch) * (@HI@ * @WI@) + col;
            const float m = mu[c0 + ch];
            float2* sp = S + ch * 33 + col;
            @XBODYA@
        }
    }
    __syncthreads();
    if (t < 152) {
        const float2* sp = S + t * 33;
        const size_t fs = (size_t)N * (2 * @CI@);
        unsigned* o = (unsigned*)A + (size_t)(t >> 3) * 36 * fs
                      + (size_t)n * (2 * @CI@) + c0 + (t & 7);
        @XBODYB@
    }
}

__global__ void yfft(const float* Y, const float* T, const float* gamma, float* pool, float* part, int N) {
    __shared__ float2 S[152 * @SW@];
    __shared__ float R[2 * 160];
    const int t = threadIdx.x;
    const int n = blockIdx.x / (@CO@ / 8);
    const int c0 = (blockIdx.x % (@CO@ / 8)) * 8;
    if (t < 152) {
        const size_t fs = (size_t)N * @CO@;
        const float2* p = (const float2*)Y + (size_t)(t >> 3) * 36 * fs
                          + (size_t)n * @CO@ + c0 + (t & 7);
        float2* sp = S + t * @SW@;
        @YBODYA@
    }
    __syncthreads();
    if (t < 8 * @PW@) {
        const int ch = t / @PW@;
        const int j = t % @PW@;
        const bool pos = gamma[c0 + ch] >= 0.f;
        const float2* sp = S + ch * @SW@ + j;
        const float2* tp = (const float2*)T + (c0 + ch) * (@NCLS@ * @PW@) + j;
        float* o = pool + ((size_t)n * @CO@ + c0 + ch) * (@PH@ * @PW@) + j;
        float s = 0.f, ss = 0.f;
        @YBODYB@
        R[t] = s;
        R[160 + t] = ss;
    }
    __syncthreads();
    if (t < 16) {
        const int ch = t & 7;
        const int k = t >> 3;
        float s = 0.f;
        #pragma unroll
        for (int j = 0; j < @PW@; j++) s += R[k * 160 + ch * @PW@ + j];
        part[(size_t)(k * @CO@ + c0 + ch) * N + n] = s;
    }
}
"""

_EPI_SRC = r"""
__device__ __forceinline__ float bsum(float v, float* sh) {
    #pragma unroll
    for (int o = 16; o > 0; o >>= 1) v += __shfl_xor_sync(0xffffffffu, v, o);
    if ((threadIdx.x & 31) == 0) sh[threadIdx.x >> 5] = v;
    __syncthreads();
    float r = 0.f;
    #pragma unroll
    for (int i = 0; i < 8; i++) r += sh[i];
    return r;
}

__device__ __forceinline__ float actv(float v, const float* ab, int i) {
    const int c = i / @P@;
    const float e = exp2f(fminf(v * ab[c] + ab[@CO@ + c], 60.f));
    return 1.0f - __fdividef(2.0f, e + 1.0f);
}

__global__ void poolstats(const float* y, const float* gamma, float* pool, float* part,
                          float* shift, int N, int train) {
    __shared__ float sh[16];
    const int n = blockIdx.x / @CO@;
    const int c = blockIdx.x % @CO@;
    const float* p = y + (size_t)blockIdx.x * (@H@ * @W@);
    const float centre = train ? y[(size_t)c * (@H@ * @W@) + @PH@ * @W@ + @PW@] : 0.f;
    float s = 0.f, ss = 0.f;
    for (int i = threadIdx.x; i < @H@ * @W@; i += 256) {
        const float v = p[i] - centre;
        s += v;
        ss += v * v;
    }
    const float sg = gamma[c] >= 0.f ? 1.f : -1.f;
    for (int i = threadIdx.x; i < @P@; i += 256) {
        const float* q = p + (i / @PW@) * (2 * @W@) + (i % @PW@) * 2;
        pool[(size_t)blockIdx.x * @P@ + i] =
            sg * fmaxf(fmaxf(sg * q[0], sg * q[1]), fmaxf(sg * q[@W@], sg * q[@W@ + 1])) - centre;
    }
    s = bsum(s, sh);
    ss = bsum(ss, sh + 8);
    if (threadIdx.x == 0) {
        part[(size_t)c * N + n] = s;
        part[(size_t)(@CO@ + c) * N + n] = ss;
        if (n == 0) shift[c] = centre;
    }
}

__global__ void gnorm(const float* pool, const float* ab, const float* gw, const float* gb, float* out) {
    __shared__ float sh[16];
    const int t = threadIdx.x;
    const int bid = gridDim.x - 1 - blockIdx.x;
    const int c0 = (bid % @G@) * @CG@;
    const float* p = pool + (size_t)bid * @L@;
    float* o = out + (size_t)bid * @L@;
    ab += c0;
    gw += c0;
    gb += c0;
    const float inv = 1.0f / (float)@L@;
    const float eps = @EPS@;
    float s = 0.f, ss = 0.f;
#if @IT@ <= 40
    float v[@IT@];
    #pragma unroll
    for (int k = 0; k < @IT@; k++) {
        const int i = k * 256 + t;
        v[k] = i < @L@ ? p[i] : 0.f;
    }
    #pragma unroll
    for (int k = 0; k < @IT@; k++) {
        const int i = k * 256 + t;
        if (i < @L@) { v[k] = actv(v[k], ab, i); s += v[k]; }
    }
    const float mean = bsum(s, sh) * inv;
    #pragma unroll
    for (int k = 0; k < @IT@; k++) {
        v[k] -= mean;
        if (k * 256 + t < @L@) ss += v[k] * v[k];
    }
    const float r = rsqrtf(bsum(ss, sh + 8) * inv + eps);
    #pragma unroll
    for (int k = 0; k < @IT@; k++) {
        const int i = k * 256 + t;
        if (i < @L@) v[k] = v[k] * r * gw[i / @P@] + gb[i / @P@];
    }
    #pragma unroll
    for (int k = 0; k < @IT@; k++) {
        const int i = k * 256 + t;
        if (i < @L@) o[i] = v[k];
    }
#else
    for (int i = t; i < @L@; i += 256) s += actv(p[i], ab, i);
    const float mean = bsum(s, sh) * inv;
    for (int i = t; i < @L@; i += 256) {
        const float d = actv(p[i], ab, i) - mean;
        ss += d * d;
    }
    const float r = rsqrtf(bsum(ss, sh + 8) * inv + eps);
    for (int i = t; i < @L@; i += 256)
        o[i] = (actv(p[i], ab, i) - mean) * r * gw[i / @P@] + gb[i / @P@];
#endif
}
"""

_LIBS = {}  # compiled code only


def _taps(r, size, k):
    """Inclusive range of the filter taps that reach index r of the full convolution."""
    return (max(0, r - size + 1), min(k - 1, r))


def _build(fft, CI, CO, HI, WI, KH, KW, p0, p1, H, W, G, eps):
    PH, PW = H // 2, W // 2
    SW = W + 1
    L = (CO // G) * PH * PW
    d = dict(CI=CI, CO=CO, HI=HI, WI=WI, KH=KH, KW=KW, H=H, W=W, PH=PH, PW=PW, SW=SW,
             P=PH * PW, G=G, CG=CO // G, L=L, IT=(L + 255) // 256, EPS="%.9ef" % eps)
    src = _EPI_SRC
    ncls = 0
    if fft:
        src = _FFT_SRC + _EPI_SRC
        g = _Gen()

        rows = [_taps(i + p0, HI, KH) for i in range(H)]
        classes = sorted(set(rows))
        ncls = len(classes)
        d["NCLS"] = ncls
        d["RLO"] = ", ".join(str(c[0]) for c in classes)
        d["RHI"] = ", ".join(str(c[1]) for c in classes)
        d["PADW"] = p1
        d["CRLO"], d["CRHI"] = _taps(PH + p0, HI, KH)
        d["CCLO"], d["CCHI"] = _taps(PW + p1, WI, KW)

        z = g.f36([("pr[%d]" % j, "pq[%d]" % j) for j in range(KW)], -1)
        for k in range(36):
            re, im = z[k]
            g.emit("put2(o + %d * fs, %s, -(%s));" % (k, re, im))
            g.emit("put2(o + %d * fs + %d, %s, %s);" % (k, 2 * CI, im, re))
        d["WBODY"] = g.text()

        z = g.f36([(g.var("__fsub_rn(p[%d], m)" % (i * WI)), None) for i in range(HI)], -1)
        for k in range(19):
            g.emit("sp[%d] = make_float2(%s, %s);" % (k * 8 * 33, z[k][0], z[k][1]))
        d["XBODYA"] = g.text()

        z = g.f36([g.load2("sp[%d]" % i) for i in range(WI)], -1)
        for k in range(36):
            g.emit("put2(o + %d * fs, %s, %s);" % (k, z[k][0], z[k][1]))
        d["XBODYB"] = g.text()

        z = g.f36([g.load2("p[%d * fs]" % k) for k in range(36)], 1)
        for i in range(W):
            re, im = z[i + p1]
            g.emit("sp[%d] = make_float2(%s, %s);" % ((i & 1) * PW + i // 2, re, im))
        d["YBODYA"] = g.text()

        # two adjacent real columns share one complex inverse transform
        zin = [None] * 36
        for k in range(19):
            a = g.load2("sp[%d]" % (k * 8 * SW))
            b = g.load2("sp[%d]" % (k * 8 * SW + PW))
            if k == 0 or k == 18:
                zin[k] = (a[0], b[0])
            else:
                zin[k] = g.aipy(a, 1, b)
                zin[36 - k] = (g.lin((1, a[0]), (1, b[1])), g.lin((1, b[0]), (-1, a[1])))
        z = g.f36(zin, 1)
        tv = {c: g.load2("__ldg(tp + %d)" % (k * PW)) for k, c in enumerate(classes)}
        for i in range(PH):
            q = (g.axpy(z[2 * i + p0], 1, tv[rows[2 * i]])
                 + g.axpy(z[2 * i + 1 + p0], 1, tv[rows[2 * i + 1]]))
            g.emit("s += (%s + %s) + (%s + %s);" % q)
            g.emit("ss += " + " + ".join("%s * %s" % (v, v) for v in q) + ";")
            mx = "fmaxf(fmaxf(%s, %s), fmaxf(%s, %s))" % q
            mn = "fminf(fminf(%s, %s), fminf(%s, %s))" % q
            g.emit("o[%d] = pos ? %s : %s;" % (i * PW, mx, mn))
        d["YBODYB"] = g.text()
    for k, v in d.items():
        src = src.replace("@" + k + "@", str(v))
    return cuda.compile(src), ncls


@triton.jit
def _gemm(A, B, Y, M, MT, K: tl.constexpr, NC: tl.constexpr,
          BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    NT: tl.constexpr = NC // BN
    pid = tl.program_id(0)
    jt = pid % NT
    mt = (pid // NT) % MT
    f = (pid // (NT * MT)).to(tl.int64)
    rm = mt * BM + tl.arange(0, BM)
    rn = jt * BN + tl.arange(0, BN)
    rk = tl.arange(0, BK)
    ra = tl.minimum(rm, M - 1)
    ap = A + f * M * (2 * K) + (ra[:, None] * (2 * K) + rk[None, :])
    bp = B + f * (NC * 2 * K) + (rn[None, :] * (2 * K) + rk[:, None])
    acc = tl.zeros([BM, BN], tl.float32)
    for k in range(0, K // BK):
        ah = tl.load(ap)
        al = tl.load(ap + K)
        bh = tl.load(bp)
        bl = tl.load(bp + K)
        acc = tl.dot(al, bh, acc)
        acc = tl.dot(ah, bl, acc)
        acc = tl.dot(ah, bh, acc)
        ap += BK
        bp += BK
    tl.store(Y + f * M * NC + (rm[:, None] * NC + rn[None, :]), acc, mask=rm[:, None] < M)


@triton.jit
def _finalize(PART, SHIFT, CB, GAMMA, BETA, RM, RV, NBT, AB, NP, cnt, unbias, mom, eps,
              C: tl.constexpr, TRAIN: tl.constexpr, B: tl.constexpr):
    c = tl.program_id(0)
    cb = tl.load(CB + c).to(tl.float32) + tl.load(SHIFT + c)
    rm = tl.load(RM + c).to(tl.float32)
    rv = tl.load(RV + c).to(tl.float32)
    if TRAIN:
        s = tl.zeros([B], tl.float64)
        ss = tl.zeros([B], tl.float64)
        for i0 in range(0, NP, B):
            i = i0 + tl.arange(0, B)
            s += tl.load(PART + c * NP + i, mask=i < NP, other=0.0).to(tl.float64)
            ss += tl.load(PART + (c + C) * NP + i, mask=i < NP, other=0.0).to(tl.float64)
        m64 = tl.sum(s, 0) / cnt
        v64 = tl.sum(ss, 0) / cnt - m64 * m64
        mean = m64.to(tl.float32)
        var = tl.maximum(v64.to(tl.float32), 0.0)
        tl.store(RM + c, (1.0 - mom) * rm + mom * (mean + cb))
        tl.store(RV + c, (1.0 - mom) * rv + mom * var * unbias)
        if c == 0:
            tl.store(NBT, tl.load(NBT) + 1)
    else:
        mean = rm - cb
        var = rv
    a = tl.load(GAMMA + c).to(tl.float32) / tl.sqrt(var + eps)
    b = tl.load(BETA + c).to(tl.float32) - mean * a
    # pre-scaled by 2*log2(e) for the exp2 form of tanh
    tl.store(AB + c, a * 2.8853900817779268)
    tl.store(AB + C + c, b * 2.8853900817779268)


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, groups, num_groups):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose2d(in_channels, out_channels, kernel_size,
                                                 stride=stride, padding=padding)
        self.batch_norm = nn.BatchNorm2d(out_channels)
        self.tanh = nn.Tanh()
        self.max_pool = nn.MaxPool2d(kernel_size=2, stride=2)
        self.group_norm = nn.GroupNorm(num_groups=num_groups, num_channels=out_channels)

    @torch.no_grad()
    def forward(self, x):
        ct, bn, gn = self.conv_transpose, self.batch_norm, self.group_norm
        w = ct.weight.detach()
        assert x.is_cuda and x.dim() == 4
        assert x.dtype == torch.float32 and w.dtype == torch.float32
        x = x.detach().contiguous()
        N, CI, HI, WI = x.shape
        assert CI == w.shape[0] and N > 0
        _, C, KH, KW = w.shape
        dev = x.device
        s0, s1 = ct.stride
        p0, p1 = ct.padding
        H = (HI - 1) * s0 - 2 * p0 + KH
        W = (WI - 1) * s1 - 2 * p1 + KW
        PH, PW = H // 2, W // 2
        assert PH > 0 and PW > 0 and H * W * C < 2 ** 31
        G = gn.num_groups

        fft = (s0 == 1 and s1 == 1 and HI <= 32 and WI <= 32
               and HI + KH - 1 <= 36 and WI + KW - 1 <= 36
               and H % 2 == 0 and W % 2 == 0 and CI % 16 == 0 and C % 64 == 0)
        key = (fft, CI, C, HI, WI, KH, KW, p0, p1, H, W, G, float(gn.eps))
        entry = _LIBS.get(key)
        if entry is None:
            entry = _build(*key)
            _LIBS[key] = entry
        lib, ncls = entry

        train = 1 if bn.training else 0
        gamma = bn.weight.detach()
        pool = torch.empty((N, C, PH, PW), device=dev, dtype=torch.float32)
        part = torch.empty((2 * C, N), device=dev, dtype=torch.float32)
        shift = torch.empty((C,), device=dev, dtype=torch.float32)

        if fft:
            NF = 19 * 36
            mu = torch.empty((CI,), device=dev, dtype=torch.float32)
            lib.chmean[CI, 256](x, mu, N)
            A = torch.empty((NF, N, 2 * CI), device=dev, dtype=torch.int32)
            lib.xfft[N * (CI // 8), 256](x, mu, A, N)
            B = torch.empty((NF, 2 * C, 2 * CI), device=dev, dtype=torch.int32)
            Y = torch.empty((NF, N, 2 * C), device=dev, dtype=torch.float32)
            T = torch.empty((C, ncls, W), device=dev, dtype=torch.float32)
            wp = w.permute(2, 3, 1, 0).contiguous()
            lib.offresp[C, 256](wp, mu, T, shift, train)
            lib.wfft[19 * C * CI // 256, 256](wp, B)
            MT = (N + 127) // 128
            _gemm[(NF * MT * (2 * C // 128),)](
                A.view(torch.bfloat16), B.view(torch.bfloat16), Y, N, MT,
                K=2 * CI, NC=2 * C, BM=128, BN=128, BK=32, num_warps=8, num_stages=3)
            lib.yfft[N * (C // 8), 160](Y, T, gamma, pool, part, N)
        else:
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                y = F.conv_transpose2d(x, w, None, ct.stride, ct.padding).contiguous()
            lib.poolstats[N * C, 256](y, gamma, pool, part, shift, N, train)

        mom = bn.momentum
        if mom is None:
            mom = 1.0 / (int(bn.num_batches_tracked) + 1)
        cnt = N * H * W
        ab = torch.empty((2 * C,), device=dev, dtype=torch.float32)
        _finalize[(C,)](part, shift, ct.bias, bn.weight, bn.bias, bn.running_mean, bn.running_var,
                        bn.num_batches_tracked, ab, N, float(cnt), cnt / max(cnt - 1, 1),
                        float(mom), float(bn.eps), C=C, TRAIN=bool(bn.training), B=512,
                        num_warps=4)

        out = torch.empty((N, C, PH, PW), device=dev, dtype=torch.float32)
        lib.gnorm[N * G, 256](pool, ab, gn.weight.detach(), gn.bias.detach(), out)
        return out
