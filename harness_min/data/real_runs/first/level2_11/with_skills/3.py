import math

import torch
import torch.nn as nn
import torch.nn.functional as F

from harness_min import cuda


class _Gen:
    """Writes straight-line code for a 35-point DFT (prime factors 5 x 7). None stands for zero."""

    def __init__(self, prefix):
        self.prefix = prefix
        self.lines = []

    def lin(self, terms):
        acc = None
        for c, v in terms:
            if v is None:
                continue
            if c == 1:
                acc = v if acc is None else f"({acc} + {v})"
            elif c == -1:
                acc = f"(-{v})" if acc is None else f"({acc} - {v})"
            elif acc is None:
                acc = f"({c:.10e}f * {v})"
            else:
                acc = f"fmaf({c:.10e}f, {v}, {acc})"
        if acc is None:
            return None
        name = f"{self.prefix}{len(self.lines)}"
        self.lines.append(f"const float {name} = {acc};")
        return name

    def prime(self, x, sign):
        p = len(x)
        js = list(range(1, (p + 1) // 2))
        s, d = {}, {}
        for j in js:
            s[j] = [self.lin([(1, x[j][e]), (1, x[p - j][e])]) for e in (0, 1)]
            d[j] = [self.lin([(1, x[j][e]), (-1, x[p - j][e])]) for e in (0, 1)]
        out = [None] * p
        out[0] = [self.lin([(1, x[0][e])] + [(1, s[j][e]) for j in js]) for e in (0, 1)]
        for k in js:
            a, b = [], []
            for e in (0, 1):
                a.append(self.lin([(1, x[0][e])] + [(math.cos(2 * math.pi * j * k / p), s[j][e]) for j in js]))
                b.append(self.lin([(sign * math.sin(2 * math.pi * j * k / p), d[j][e]) for j in js]))
            out[k] = [self.lin([(1, a[0]), (-1, b[1])]), self.lin([(1, a[1]), (1, b[0])])]
            out[p - k] = [self.lin([(1, a[0]), (1, b[1])]), self.lin([(1, a[1]), (-1, b[0])])]
        return out


def _dft(name, sign, count=35, real=False):
    g = _Gen("v")
    x = []
    for i in range(35):
        if i < count:
            x.append([g.lin([(1, f"re[{i}]")]), None if real else g.lin([(1, f"im[{i}]")])])
        else:
            x.append([None, None])
    first = [g.prime([x[(7 * a + 5 * b) % 35] for a in range(5)], sign) for b in range(7)]
    second = [g.prime([first[b][k1] for b in range(7)], sign) for k1 in range(5)]
    lines = list(g.lines)
    for k in range(35):
        r, i = second[k % 5][k % 7]
        lines.append("re[%d] = %s; im[%d] = %s;" % (k, r or "0.0f", k, i or "0.0f"))
    head = "__device__ __forceinline__ void " + name + "(float (&re)[35], float (&im)[35]) {\n"
    return head + "\n".join(lines) + "\n}\n"


FORWARD = r"""
// x: [P][IH][IW] real  ->  spec: [35 * 18][P] complex. Eight planes for each block.
__global__ void __launch_bounds__(256, 2) to_freq(const float* x, float* spec, int P) {
  __shared__ float2 buf[32 * 152];
  float* s = (float*)buf;
  const int t = threadIdx.x;
  const int p0 = blockIdx.x * 8;
  constexpr int HW = IH * IW;
  constexpr int IT = (8 * HW + 255) / 256;
  const int valid = (P - p0 < 8 ? P - p0 : 8) * HW;
  const float* src = x + (long long)p0 * HW;
  float held[IT];
#pragma unroll
  for (int j = 0; j < IT; ++j) {
    const int i = t + j * 256;
    held[j] = i < valid ? __ldg(src + i) : 0.0f;
  }
#pragma unroll
  for (int j = 0; j < IT; ++j) {
    const unsigned i = (t & 255) + j * 256;
    if (i < 8 * HW) {
      const unsigned r = i % HW;
      s[(i / HW) * 1060 + (r / IW) * 33 + r % IW] = held[j];
    }
  }
  __syncthreads();
  const int c = t & 7, h = t >> 3;
  float re[35], im[35];
#pragma unroll
  for (int w = 0; w < IW; ++w) re[w] = h < IH ? s[c * 1060 + h * 33 + w] : 0.0f;
  __syncthreads();
  if (h < IH) {
    dft_row(re, im);
#pragma unroll
    for (int k = 0; k < 18; ++k) buf[h * 152 + k * 8 + c] = make_float2(re[k], im[k]);
  }
  __syncthreads();
  if (t < 144 && p0 + c < P) {
#pragma unroll
    for (int r = 0; r < IH; ++r) {
      const float2 v = buf[r * 152 + t];
      re[r] = v.x;
      im[r] = v.y;
    }
    dft_col(re, im);
    float2* dst = (float2*)spec + (long long)h * P + p0 + c;
    const long long step = 18LL * P;
#pragma unroll
    for (int k = 0; k < 35; ++k) dst[k * step] = make_float2(re[k], im[k]);
  }
}
"""

PRODUCT = r"""
// An error-compensated fp32 product (3xTF32): v = hi + lo, and hi*hi + hi*lo + lo*hi is computed.
__device__ __forceinline__ void mma_add(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void warm_l2(const float4* p) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(p)));
}

__device__ __forceinline__ unsigned high_part(float v) {
  return (__float_as_uint(v) + 0x1000u) & 0xffffe000u;
}

__device__ __forceinline__ uint4 split_weights(float a, float b) {
  const unsigned ha = high_part(a), hb = high_part(b);
  return make_uint4(ha, hb, high_part(a - __uint_as_float(ha)), high_part(b - __uint_as_float(hb)));
}

// Indices: step of 8 input channels, tile of 16 samples, slot of the fragment.
__device__ __forceinline__ void split_samples(
    const float (&v)[2][2][4], unsigned (&hi)[2][2][4], unsigned (&lo)[2][2][4]) {
#pragma unroll
  for (int s = 0; s < 2; ++s) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        hi[s][i][e] = high_part(v[s][i][e]);
        lo[s][i][e] = __float_as_uint(v[s][i][e] - __uint_as_float(hi[s][i][e]));
      }
    }
  }
}

// 32 samples x 32 output channels x 16 input channels. The small terms go first,
// and the running sum is kept with rounded fp32 additions.
__device__ __forceinline__ void accumulate(
    float (&acc)[2][4][4], const unsigned (&hi)[2][2][4], const unsigned (&lo)[2][2][4], const uint4* b) {
#pragma unroll
  for (int jj = 0; jj < 4; jj += 2) {
    uint4 w[2][2];
    float part[2][2][4];
#pragma unroll
    for (int s = 0; s < 2; ++s) {
#pragma unroll
      for (int j = 0; j < 2; ++j) w[s][j] = b[s * 384 + (jj + j) * 32];
    }
#pragma unroll
    for (int q = 0; q < 4; ++q) {
#pragma unroll
      for (int e = 0; e < 4; ++e) part[q >> 1][q & 1][e] = 0.0f;
    }
#pragma unroll
    for (int s = 0; s < 2; ++s) {
#pragma unroll
      for (int q = 0; q < 4; ++q) mma_add(part[q >> 1][q & 1], hi[s][q >> 1], w[s][q & 1].z, w[s][q & 1].w);
#pragma unroll
      for (int q = 0; q < 4; ++q) mma_add(part[q >> 1][q & 1], lo[s][q >> 1], w[s][q & 1].x, w[s][q & 1].y);
    }
#pragma unroll
    for (int s = 0; s < 2; ++s) {
#pragma unroll
      for (int q = 0; q < 4; ++q) mma_add(part[q >> 1][q & 1], hi[s][q >> 1], w[s][q & 1].x, w[s][q & 1].y);
    }
#pragma unroll
    for (int q = 0; q < 4; ++q) {
#pragma unroll
      for (int e = 0; e < 4; ++e) acc[q >> 1][jj + (q & 1)][e] += part[q >> 1][q & 1][e];
    }
  }
}

// yf[f] = xf[f] (N x CI) times wf[f] (CI x CO), all complex.
// (a + ib)(c + id) = [(a + b)c - b(c + d)] + i[(a + b)c + a(d - c)].
// One block for each frequency and 32 output channels. A warp takes 32 samples at a time.
__global__ void __launch_bounds__(128, 2) product(const float* xf, const float* wf, float* yf, int N) {
  constexpr int KS = CI / 8;
  constexpr int ROW = CI / 2;
  constexpr int PARTS = CO / 32;
  __shared__ uint4 sw[KS * 384];
  const int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
  const int g = lane >> 2, t = lane & 3;
  const int f = blockIdx.x / PARTS, c0 = (blockIdx.x % PARTS) * 32;

  const float4* xb = (const float4*)xf + (long long)f * N * ROW + t;
  float4 u[2][4];
  {
    // The fragment's slots t and t + 4 hold the input channels 2t and 2t + 1, in both operands.
    const float2* wp = (const float2*)wf + ((long long)f * CI + 2 * t) * CO + c0 + warp * 8 + g;
    float2 w0[KS], w1[KS];
#pragma unroll
    for (int ks = 0; ks < KS; ++ks) {
      w0[ks] = __ldg(wp + (ks * 8) * CO);
      w1[ks] = __ldg(wp + (ks * 8 + 1) * CO);
    }
#pragma unroll
    for (int h = 0; h < 4; ++h) {
      const float4* p = xb + min(warp * 32 + g + 8 * h, N - 1) * ROW;
      u[0][h] = __ldg(p);
      u[1][h] = __ldg(p + 4);
      if (t * 8 < ROW) warm_l2(p + t * 7);
    }
#pragma unroll
    for (int ks = 0; ks < KS; ++ks) {
      const float cr0 = w0[ks].x, ci0 = w0[ks].y, cr1 = w1[ks].x, ci1 = w1[ks].y;
      sw[ks * 384 + threadIdx.x] = split_weights(cr0, cr1);
      sw[ks * 384 + 128 + threadIdx.x] = split_weights(-cr0 - ci0, -cr1 - ci1);
      sw[ks * 384 + 256 + threadIdx.x] = split_weights(ci0 - cr0, ci1 - cr1);
    }
  }
  __syncthreads();

#pragma unroll 1
  for (int r = warp * 32; r < N; r += 128) {
    if (t * 8 < ROW && r + 128 < N) {
#pragma unroll
      for (int h = 0; h < 4; ++h) warm_l2(xb + min(r + 128 + g + 8 * h, N - 1) * ROW + t * 7);
    }
    float acc[3][2][4][4];
#pragma unroll
    for (int m = 0; m < 3; ++m) {
#pragma unroll
      for (int q = 0; q < 8; ++q) {
#pragma unroll
        for (int e = 0; e < 4; ++e) acc[m][q >> 2][q & 3][e] = 0.0f;
      }
    }
#pragma unroll 1
    for (int kk = 0; kk < KS / 2; ++kk) {
      const bool last = kk == KS / 2 - 1;
      const int row = r + g + (last ? 128 : 0);
      const int col = last ? 0 : (kk + 1) * 8;
      const uint4* b = sw + kk * 768 + lane;
      float ar[2][2][4], ai[2][2][4], both[2][2][4];
      unsigned hi[2][2][4], lo[2][2][4];
#pragma unroll
      for (int s = 0; s < 2; ++s) {
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const float4 v0 = u[s][2 * i], v1 = u[s][2 * i + 1];
          ar[s][i][0] = v0.x;
          ar[s][i][1] = v1.x;
          ar[s][i][2] = v0.z;
          ar[s][i][3] = v1.z;
          ai[s][i][0] = v0.y;
          ai[s][i][1] = v1.y;
          ai[s][i][2] = v0.w;
          ai[s][i][3] = v1.w;
        }
      }
      split_samples(ar, hi, lo);
#pragma unroll
      for (int q = 0; q < 4; ++q) {
#pragma unroll
        for (int e = 0; e < 4; ++e) both[q >> 1][q & 1][e] = ar[q >> 1][q & 1][e] + ai[q >> 1][q & 1][e];
      }
      accumulate(acc[2], hi, lo, b + 256);
      split_samples(ai, hi, lo);
#pragma unroll
      for (int h = 0; h < 4; ++h) {
        const float4* p = xb + (min(row + 8 * h, N - 1) * ROW + col);
        u[0][h] = __ldg(p);
        u[1][h] = __ldg(p + 4);
      }
      accumulate(acc[1], hi, lo, b + 128);
      split_samples(both, hi, lo);
      accumulate(acc[0], hi, lo, b);
    }
    float4* dst = (float4*)yf + ((long long)f * N + r + g) * (CO / 2) + c0 / 2 + t;
#pragma unroll
    for (int h = 0; h < 4; ++h) {
      const int i = h >> 1, e = 2 * (h & 1);
      if (r + g + 8 * h < N) {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          float4 o;
          o.x = acc[0][i][j][e] + acc[1][i][j][e];
          o.y = acc[0][i][j][e] + acc[2][i][j][e];
          o.z = acc[0][i][j][e + 1] + acc[1][i][j][e + 1];
          o.w = acc[0][i][j][e + 1] + acc[2][i][j][e + 1];
          dst[h * 8 * (CO / 2) + j * 4] = o;
        }
      }
    }
  }
}
"""

REDUCE = r"""
template <int WARPS>
__device__ __forceinline__ float block_sum(float v, float* red) {
#pragma unroll
  for (int o = 16; o > 0; o >>= 1) v += __shfl_xor_sync(0xffffffffu, v, o);
  if ((threadIdx.x & 31) == 0) red[threadIdx.x >> 5] = v;
  __syncthreads();
  float total = 0.0f;
#pragma unroll
  for (int i = 0; i < WARPS; ++i) total += red[i];
  return total;
}
"""

INVERSE = r"""
// One block for each sample and group of 16 channels.
__global__ void __launch_bounds__(288, 2) from_freq(
    const float* spec, float* out, const float* cb, const float* bw, const float* bb,
    const float* bm, const float* bv, const float* gw, const float* gb,
    int P, int G, float bn_eps, float gn_eps) {
  __shared__ float s[34 * 296];
  __shared__ float red0[9];
  __shared__ float red1[9];
  const int t = threadIdx.x;
  const int c = t & 15, q = t >> 4;
  float re[35], im[35];
  {
    const float2* src = (const float2*)spec + (long long)q * P + (long long)blockIdx.x * 16 + c;
    const long long step = 18LL * P;
#pragma unroll
    for (int k = 0; k < 35; ++k) {
      const float2 v = __ldg(src + k * step);
      re[k] = v.x;
      im[k] = v.y;
    }
  }
  idft(re, im);
#pragma unroll
  for (int r = 0; r < 2 * PH; ++r) s[r * 296 + t] = re[r + PAD];
  __syncthreads();
  const bool active = q < PH;
  const int base = (active ? q : PH - 1) * 592 + c;
  float ar[18], br[18];
#pragma unroll
  for (int k = 0; k < 18; ++k) {
    ar[k] = s[base + k * 16];
    br[k] = s[base + 296 + k * 16];
  }
  __syncthreads();
#pragma unroll
  for (int r = 0; r < 2 * PH; ++r) s[r * 296 + t] = im[r + PAD];
  __syncthreads();
  // The two real rows of a pooling window share one complex transform.
  re[0] = ar[0];
  im[0] = br[0];
#pragma unroll
  for (int k = 1; k < 18; ++k) {
    const float ai = s[base + k * 16];
    const float bi = s[base + 296 + k * 16];
    re[k] = ar[k] - bi;
    im[k] = br[k] + ai;
    re[35 - k] = ar[k] + bi;
    im[35 - k] = br[k] - ai;
  }
  idft(re, im);

  const int ch = (blockIdx.x % G) * 16 + c;
  const float scale = bw[ch] / sqrtf(bv[ch] + bn_eps);
  const float shift = fmaf(cb[ch] - bm[ch], scale, bb[ch]);
  const float sc = scale * (1.0f / 1225.0f);
  float val[PW];
  float sum = 0.0f;
#pragma unroll
  for (int j = 0; j < PW; ++j) {
    const float m0 = fmaxf(fmaf(re[2 * j + PAD], sc, shift), fmaf(re[2 * j + 1 + PAD], sc, shift));
    const float m1 = fmaxf(fmaf(im[2 * j + PAD], sc, shift), fmaf(im[2 * j + 1 + PAD], sc, shift));
    val[j] = tanhf(fmaxf(m0, m1));
    sum += val[j];
  }
  const float gamma = gw[ch], beta = gb[ch];
  constexpr int TOTAL = 16 * PH * PW;
  const float mean = block_sum<9>(active ? sum : 0.0f, red0) * (1.0f / TOTAL);
  float sq = 0.0f;
#pragma unroll
  for (int j = 0; j < PW; ++j) {
    val[j] -= mean;
    sq = fmaf(val[j], val[j], sq);
  }
  const float var = block_sum<9>(active ? sq : 0.0f, red1) * (1.0f / TOTAL);
  const float gain = gamma * rsqrtf(var + gn_eps);
  if (active) {
#pragma unroll
    for (int j = 0; j < PW; ++j) s[(c * PH + q) * PW + j] = fmaf(val[j], gain, beta);
  }
  __syncthreads();
  float* dst = out + (long long)blockIdx.x * TOTAL;
#pragma unroll
  for (int j = 0; j < (TOTAL + 287) / 288; ++j) {
    const int i = t + j * 288;
    if (i < TOTAL) dst[i] = s[i];
  }
}
"""

TAIL = r"""
// Any shape: the steps after the convolution, one block for each sample and group.
__global__ void tail(
    const float* y, float* out, const float* cb, const float* bw, const float* bb,
    const float* bm, const float* bv, const float* gw, const float* gb,
    int G, int CG, int OH, int OW, float bn_eps, float gn_eps) {
  __shared__ float red0[8];
  __shared__ float red1[8];
  const int ph = OH / 2, pw = OW / 2;
  const int area = ph * pw, total = CG * area;
  const int c0 = (blockIdx.x % G) * CG;
  const float* src = y + (long long)blockIdx.x * CG * OH * OW;
  float* dst = out + (long long)blockIdx.x * total;
  float sum = 0.0f;
  for (int i = threadIdx.x; i < total; i += 256) {
    const int c = i / area, r = i % area, ch = c0 + c;
    const float scale = bw[ch] / sqrtf(bv[ch] + bn_eps);
    const float shift = fmaf(cb[ch] - bm[ch], scale, bb[ch]);
    const float* p = src + ((long long)c * OH + 2 * (r / pw)) * OW + 2 * (r % pw);
    const float m0 = fmaxf(fmaf(p[0], scale, shift), fmaf(p[1], scale, shift));
    const float m1 = fmaxf(fmaf(p[OW], scale, shift), fmaf(p[OW + 1], scale, shift));
    const float v = tanhf(fmaxf(m0, m1));
    dst[i] = v;
    sum += v;
  }
  const float mean = block_sum<8>(sum, red0) / total;
  float sq = 0.0f;
  for (int i = threadIdx.x; i < total; i += 256) {
    const float d = dst[i] - mean;
    sq = fmaf(d, d, sq);
  }
  const float rstd = rsqrtf(block_sum<8>(sq, red1) / total + gn_eps);
  for (int i = threadIdx.x; i < total; i += 256) {
    const int ch = c0 + i / area;
    dst[i] = fmaf((dst[i] - mean) * rstd, gw[ch], gb[ch]);
  }
}
"""

_LIBS = {}  # compiled code, by shape


def _forward_lib(h, w):
    key = ("forward", h, w)
    if key not in _LIBS:
        source = f"#define IH {h}\n#define IW {w}\n"
        source += _dft("dft_row", -1, w, True) + _dft("dft_col", -1, h) + FORWARD
        _LIBS[key] = cuda.compile(source)
    return _LIBS[key]


def _product_lib(ci, co):
    key = ("product", ci, co)
    if key not in _LIBS:
        _LIBS[key] = cuda.compile(f"#define CI {ci}\n#define CO {co}\n" + PRODUCT)
    return _LIBS[key]


def _inverse_lib(ph, pw, pad):
    key = ("inverse", ph, pw, pad)
    if key not in _LIBS:
        source = f"#define PH {ph}\n#define PW {pw}\n#define PAD {pad}\n"
        source += _dft("idft", 1) + REDUCE + INVERSE
        _LIBS[key] = cuda.compile(source)
    return _LIBS[key]


def _tail_lib():
    if "tail" not in _LIBS:
        _LIBS["tail"] = cuda.compile(REDUCE + TAIL)
    return _LIBS["tail"]


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, groups, num_groups):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose2d(in_channels, out_channels, kernel_size, stride=stride, padding=padding)
        self.batch_norm = nn.BatchNorm2d(out_channels)
        self.group_norm = nn.GroupNorm(num_groups=num_groups, num_channels=out_channels)

    def forward(self, x):
        conv, bn, gn = self.conv_transpose, self.batch_norm, self.group_norm
        assert x.dim() == 4 and x.dtype == torch.float32
        assert not bn.training, "batch norm uses its running statistics"
        x = x.detach().contiguous()
        weight = conv.weight.detach().contiguous()
        N, CI, H, W = x.shape
        assert CI == weight.shape[0]
        CO, KH, KW = weight.shape[1:]
        G = gn.num_groups
        pad = conv.padding[0]
        params = [
            p.detach().contiguous()
            for p in (conv.bias, bn.weight, bn.bias, bn.running_mean, bn.running_var, gn.weight, gn.bias)
        ]
        OH, OW = H + KH - 1 - 2 * pad, W + KW - 1 - 2 * pad

        fits = (
            tuple(conv.stride) == (1, 1)
            and conv.padding[1] == pad
            and CO == 16 * G
            and max(H, W, KH, KW) <= 32
            and H + KH - 1 - pad <= 35
            and W + KW - 1 - pad <= 35
            and min(OH, OW) >= 2
        )
        if fits:
            xf = x.new_empty((630, N, CI, 2))
            wf = x.new_empty((630, CI, CO, 2))
            _forward_lib(H, W).to_freq[(N * CI + 7) // 8, 256](x, xf, N * CI)
            _forward_lib(KH, KW).to_freq[(CI * CO + 7) // 8, 256](weight, wf, CI * CO)
            if CI % 16 == 0 and CI <= 64 and CO % 32 == 0:
                yf = x.new_empty((630, N, CO, 2))
                _product_lib(CI, CO).product[630 * (CO // 32), 128](xf, wf, yf, N)
            else:
                yf = torch.bmm(torch.view_as_complex(xf), torch.view_as_complex(wf))
                yf = torch.view_as_real(yf).contiguous()
            out = x.new_empty((N, CO, OH // 2, OW // 2))
            _inverse_lib(OH // 2, OW // 2, pad).from_freq[N * G, 288](
                yf, out, *params, N * CO, G, float(bn.eps), float(gn.eps)
            )
            return out

        y = F.conv_transpose2d(x, weight, None, conv.stride, conv.padding).contiguous()
        OH, OW = y.shape[2:]
        assert OH >= 2 and OW >= 2
        out = x.new_empty((N, CO, OH // 2, OW // 2))
        _tail_lib().tail[N * G, 256](y, out, *params, G, CO // G, OH, OW, float(bn.eps), float(gn.eps))
        return out
