import torch
import torch.nn as nn

from harness_min import cuda

FFT_SOURCE = r"""
#define DEV __device__ __forceinline__

// cos(2 pi m / 32), m in 0..8
DEV float cosq(int m) {
  return m == 0 ? 1.0f
       : m == 1 ? 0.98078528040323044913f
       : m == 2 ? 0.92387953251128675613f
       : m == 3 ? 0.83146961230254523708f
       : m == 4 ? 0.70710678118654752440f
       : m == 5 ? 0.55557023301960222474f
       : m == 6 ? 0.38268343236508977173f
       : m == 7 ? 0.19509032201612826785f
       : 0.0f;
}

DEV int rev5(int i) {
  return ((i & 1) << 4) | ((i & 2) << 2) | (i & 4) | ((i & 8) >> 2) | ((i & 16) >> 4);
}

template <int S, int HALF>
DEV void fft_stage(float (&re)[32], float (&im)[32]) {
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int k = i % HALF;
    const int a = (i / HALF) * 2 * HALF + k;
    const int b = a + HALF;
    const int m = k * (16 / HALF);
    const float dr = re[a] - re[b];
    const float di = im[a] - im[b];
    re[a] += re[b];
    im[a] += im[b];
    if (m == 0) {
      re[b] = dr;
      im[b] = di;
    } else if (m == 8) {
      re[b] = S > 0 ? -di : di;
      im[b] = S > 0 ? dr : -dr;
    } else {
      const float c = m < 8 ? cosq(m) : -cosq(16 - m);
      const float s0 = m < 8 ? cosq(8 - m) : cosq(m - 8);
      const float s = S > 0 ? s0 : -s0;
      re[b] = dr * c - di * s;
      im[b] = dr * s + di * c;
    }
  }
}

// Natural order in; element f of the result is at rev5(f). S is the exponent's sign.
template <int S>
DEV void fft32(float (&re)[32], float (&im)[32]) {
  fft_stage<S, 16>(re, im);
  fft_stage<S, 8>(re, im);
  fft_stage<S, 4>(re, im);
  fft_stage<S, 2>(re, im);
  fft_stage<S, 1>(re, im);
}

// The end of the last padded row lives in the padding of the other rows.
DEV int fold_addr(int a) {
  const int g = a - 12288;
  return g < 0 ? a : (g / 3) * 384 + 384 + g;
}

// Layout [f][c][k], f = fx * 32 + fy.
__global__ void weight_fft(const float* __restrict__ w, float* __restrict__ wf) {
  const int id = blockIdx.x * 128 + threadIdx.x;
  const int k = id & 63, c = (id >> 6) & 31, fy = id >> 11;
  const float* p = w + (k * 32 + c) * 45;
  float re[32], im[32];
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    re[i] = 0.0f;
    im[i] = 0.0f;
  }
#pragma unroll
  for (int ky = 0; ky < 5; ++ky) {
    float sn, cs;
    sincospif((float)((fy * ky) & 31) * 0.0625f, &sn, &cs);
#pragma unroll
    for (int kx = 0; kx < 9; ++kx) {
      const float v = p[ky * 9 + kx];
      re[kx] = fmaf(v, cs, re[kx]);
      im[kx] = fmaf(v, sn, im[kx]);
    }
  }
  fft32<1>(re, im);
  float2* o = (float2*)wf + id;
#pragma unroll
  for (int fx = 0; fx < 32; ++fx)
    o[fx * 65536] = make_float2(re[rev5(fx)] * 0.0009765625f, im[rev5(fx)] * 0.0009765625f);
}

// Row i of a tile that may touch the padding, or run on into the next sample.
DEV float edge_row(const float* p, int y0, int i, unsigned lim0, unsigned lim1) {
  const bool own = (unsigned)(y0 + i) < lim0;
  const bool next = (unsigned)(y0 + i - PERIOD) < lim1;
  const float* q = next ? p + (32LL * IN_H - PERIOD) * IN_W : p;
  return (own | next) ? q[i * IN_W] : 0.0f;
}

// The samples are stacked into one tall image, PERIOD rows apart.
// Spectra have the layout [group][f / 4][channel][f % 4][12]: 4 tiles times 3 column phases.
// Within each 128-byte line, the 32-byte sector index is XORed with channel % 4.
__global__ void __launch_bounds__(384, 2) input_fft(const float* __restrict__ x, float* __restrict__ xf) {
  __shared__ float sm[12288];
  const int tid = threadIdx.x;
  const int c = blockIdx.x & 31, g = blockIdx.x >> 5;
  const int j = tid / 96, lx = tid % 96;
  float re[32], im[32];
  {
    const int tile = g * 4 + j;
    const int top = (tile / TILES_X) * 56;
    const int n = top / PERIOD;
    const int y0 = top % PERIOD - PAD_H;
    const int col = (tile % TILES_X) * 72 - PAD_W + lx;
    const bool ok = n < BATCH && col >= 0 && col < IN_W;
    const float* p = x + (((long long)n * 32 + c) * IN_H + y0) * IN_W + col;
    if (y0 >= 0 && y0 + 64 <= IN_H) {
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        re[i] = 0.0f;
        im[i] = 0.0f;
      }
      if (ok) {
#pragma unroll
        for (int i = 0; i < 32; ++i) {
          re[i] = p[(2 * i) * IN_W];
          im[i] = p[(2 * i + 1) * IN_W];
        }
      }
    } else {
      const unsigned lim0 = ok ? (unsigned)IN_H : 0u;
      const unsigned lim1 = n + 1 < BATCH ? lim0 : 0u;
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        re[i] = edge_row(p, y0, 2 * i, lim0, lim1);
        im[i] = edge_row(p, y0, 2 * i + 1, lim0, lim1);
      }
    }
  }
  fft32<-1>(re, im);

  const int base = (lx / 3) * 387 + j * 3 + lx % 3;
  const int last = fold_addr(31 * 387 + tid);
#pragma unroll
  for (int fy = 0; fy < 32; ++fy) {
    const int a = base + fy * 12;
    sm[fy >= 24 ? fold_addr(a) : a] = re[rev5(fy)];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 31; ++i) re[i] = sm[i * 387 + tid];
  re[31] = sm[last];
  __syncthreads();
#pragma unroll
  for (int fy = 0; fy < 32; ++fy) {
    const int a = base + fy * 12;
    sm[fy >= 24 ? fold_addr(a) : a] = im[rev5(fy)];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 31; ++i) im[i] = sm[i * 387 + tid];
  im[31] = sm[last];

  fft32<-1>(re, im);
  float2* o = (float2*)xf + (((long long)g * 256 + tid / 48) * 32 + c) * 48 + ((tid % 48) ^ ((c & 3) << 2));
#pragma unroll
  for (int fx = 0; fx < 32; ++fx)
    o[fx * (8 * 32 * 48)] = make_float2(re[rev5(fx)], im[rev5(fx)]);
}

// Two scaled fp32 values, each carried as a high part plus a low part (22 bits in all).
DEV void split_pair(float a, float b, unsigned& hi, unsigned& lo) {
  float ha, hb;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(hi) : "f"(b), "f"(a));
  asm("{\n"
      ".reg .b16 lower, upper;\n"
      "mov.b32 {lower, upper}, %2;\n"
      "cvt.f32.f16 %0, lower;\n"
      "cvt.f32.f16 %1, upper;\n"
      "}\n"
      : "=f"(ha), "=f"(hb) : "r"(hi));
  const float la = a - ha;
  const float lb = b - hb;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(lo) : "f"(lb), "f"(la));
}

struct Parts {
  unsigned rh[4], rl[4], ih[4], il[4];
  float unscale;
};

// Four neighbouring lanes hold the 32 channels of one complex vector.
// An exact power of two brings its largest component into [2^14, 2^15).
DEV void split_vector(const float2 (&v)[8], Parts& o) {
  float peak = fmaxf(fabsf(v[0].x), fabsf(v[0].y));
#pragma unroll
  for (int i = 1; i < 8; ++i) peak = fmaxf(peak, fmaxf(fabsf(v[i].x), fabsf(v[i].y)));
  peak = fmaxf(peak, __shfl_xor_sync(0xffffffffu, peak, 1));
  peak = fmaxf(peak, __shfl_xor_sync(0xffffffffu, peak, 2));
  unsigned e = (__float_as_uint(peak) >> 23) & 255u;
  e = e < 15u ? 15u : e;
  const float s = __uint_as_float((268u - e) << 23);
  o.unscale = __uint_as_float((e - 14u) << 23);
#pragma unroll
  for (int p = 0; p < 4; ++p) {
    split_pair(v[2 * p].x * s, v[2 * p + 1].x * s, o.rh[p], o.rl[p]);
    split_pair(v[2 * p].y * s, v[2 * p + 1].y * s, o.ih[p], o.il[p]);
  }
}

DEV void mma16(float (&d)[4], unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

// One term of the compensated product, for the real and the imaginary weights.
DEV void term(float (&p)[4], float (&q)[4], const unsigned (&r0)[4], const unsigned (&r1)[4],
              const unsigned (&i0)[4], const unsigned (&i1)[4], const uint4 b) {
  mma16(p, r0[0], r1[0], r0[1], r1[1], b.x, b.y);
  mma16(q, i0[0], i1[0], i0[1], i1[1], b.x, b.y);
  mma16(p, r0[2], r1[2], r0[3], r1[3], b.z, b.w);
  mma16(q, i0[2], i1[2], i0[3], i1[3], b.z, b.w);
}

// 16 output channels by 4 complex tiles, over 32 input channels. The small terms go first.
DEV float4 product(const Parts& w0, const Parts& w1, const uint4 hi, const uint4 lo, const float s) {
  float p[4] = {0.0f, 0.0f, 0.0f, 0.0f};
  float q[4] = {0.0f, 0.0f, 0.0f, 0.0f};
  term(p, q, w0.rl, w1.rl, w0.il, w1.il, hi);
  term(p, q, w0.rh, w1.rh, w0.ih, w1.ih, lo);
  term(p, q, w0.rh, w1.rh, w0.ih, w1.ih, hi);
  return make_float4(((p[0] - q[1]) * w0.unscale) * s, ((p[1] + q[0]) * w0.unscale) * s,
                     ((p[2] - q[3]) * w1.unscale) * s, ((p[3] + q[2]) * w1.unscale) * s);
}

DEV void store_columns(float* p, const float4 r) {
  *(float2*)p = make_float2(r.x, r.y);
  *(float2*)(p + 8 * 96) = make_float2(r.z, r.w);
}

DEV void load_vector(float2 (&v)[8], const float2* src, int g) {
  const float2* p = src + (long long)g * (256 * 1536);
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    asm volatile("ld.global.v2.f32 {%0, %1}, [%2];"
                 : "=f"(v[i].x), "=f"(v[i].y) : "l"(p + i * 192) : "memory");
  }
}

DEV void publish(uint4* frag, float* scales, const Parts& o, int tid) {
  const int q = tid >> 2;
  const int at = (2 * q + (q & 1)) * 4 + (tid & 3);
  frag[at] = make_uint4(o.rh[0], o.rh[1], o.rh[2], o.rh[3]);
  frag[at ^ 4] = make_uint4(o.ih[0], o.ih[1], o.ih[2], o.ih[3]);
  frag[384 + at] = make_uint4(o.rl[0], o.rl[1], o.rl[2], o.rl[3]);
  frag[384 + (at ^ 4)] = make_uint4(o.il[0], o.il[1], o.il[2], o.il[3]);
  if ((tid & 3) == 0) scales[q] = o.unscale;
}

DEV void prefetch_group(const float* base, int g) {
  if (g < GROUPS) {
    const float* p = base + (long long)g * (256 * 3072);
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(p), "r"(12288) : "memory");
  }
}

// A block has four frequencies; a warp has one of them and 16 output channels.
// The first six warps also load and split the next group for the whole block.
__global__ void __launch_bounds__(512, 1) mix_channels(const float* __restrict__ xf, const float* __restrict__ wf, float* __restrict__ yf) {
  __shared__ __align__(128) float result[6144];
  __shared__ __align__(128) uint4 frag[768];
  __shared__ float scales[48];
  const int tid = threadIdx.x;
  const int fh = blockIdx.x;
  const int fl = (tid >> 5) & 3;
  const int m = tid >> 7;
  const int r = (tid & 31) >> 2;
  const int t = tid & 3;
  const bool loader = tid < 192;

  const float* base = xf + fh * 3072;
  const float2* src = (const float2*)base + t * 48 + ((tid >> 2) ^ (t << 2));

  float2 v[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) v[i] = make_float2(0.0f, 0.0f);
  if (loader) load_vector(v, src, 0);
  if (tid == 448) {
    prefetch_group(base, 1);
    prefetch_group(base, 2);
    prefetch_group(base, 3);
  }
  __syncwarp();

  // Lane t holds the channels 4 i + t, of the weights as of the inputs.
  Parts w0, w1;
  {
    const float2* p = (const float2*)wf + (fh * 4 + fl) * 2048 + t * 64 + m * 16 + r;
    float2 a[8], b[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      a[i] = p[i * 256];
      b[i] = p[i * 256 + 8];
    }
    split_vector(a, w0);
    split_vector(b, w1);
  }

  const int in_at = (fl * 24 + (r ^ ((r >> 1) & 1))) * 4 + t;
  int out_at[3];
#pragma unroll
  for (int j = 0; j < 3; ++j)
    out_at[j] = (m * 16 + r) * 96 + ((fl * 24 + j * 8 + 2 * t) ^ ((r & 3) << 3));

  Parts next = {};
  if (loader) {
    split_vector(v, next);
    publish(frag, scales, next, tid);
  }
  __syncthreads();

#pragma unroll 1
  for (int g = 0; g < GROUPS; ++g) {
    const bool more = loader && g + 1 < GROUPS;
    if (more) load_vector(v, src, g + 1);
    if (tid == 448) prefetch_group(base, g + 4);
    __syncwarp();

    float4 res[3];
#pragma unroll
    for (int j = 0; j < 3; ++j)
      res[j] = product(w0, w1, frag[in_at + j * 32], frag[384 + in_at + j * 32], scales[fl * 12 + j * 4 + t]);

    if (more) split_vector(v, next);

    // After this barrier, the input buffer and the output buffer are both free.
    if (tid == 480) {
      asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    }
    __syncthreads();

#pragma unroll
    for (int j = 0; j < 3; ++j) store_columns(result + out_at[j], res[j]);
    if (more) publish(frag, scales, next, tid);

    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();

    if (tid == 480) {
      float* dst = yf + ((long long)g * 256 + fh) * 6144;
      const unsigned from = (unsigned)__cvta_generic_to_shared(result);
      asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                   ::"l"(dst), "r"(from), "r"(24576) : "memory");
      asm volatile("cp.async.bulk.commit_group;" ::: "memory");
    }
    __syncwarp();
  }
  if (tid == 480) {
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
  }
}

__global__ void __launch_bounds__(384, 2) output_fft(const float* __restrict__ yf, float* __restrict__ out) {
  __shared__ float sm[24 * 387];
  const int tid = threadIdx.x;
  const int k = blockIdx.x & 63, g = blockIdx.x >> 6;
  float re[32], im[32];
  {
    const float2* p = (const float2*)yf + (((long long)g * 256 + tid / 48) * 64 + k) * 48 + ((tid % 48) ^ ((k & 3) << 2));
#pragma unroll
    for (int fx = 0; fx < 32; ++fx) {
      const float2 v = p[fx * (8 * 64 * 48)];
      re[fx] = v.x;
      im[fx] = v.y;
    }
  }
  fft32<1>(re, im);

  const int j = (tid / 72) & 3, lx = tid % 72;
  const int base = (lx / 3) * 387 + j * 3 + lx % 3;
#pragma unroll
  for (int i = 0; i < 24; ++i) sm[i * 387 + tid] = re[rev5(i)];
  __syncthreads();
#pragma unroll
  for (int fy = 0; fy < 32; ++fy) re[fy] = sm[base + fy * 12];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 24; ++i) sm[i * 387 + tid] = im[rev5(i)];
  __syncthreads();

  const int tile = g * 4 + j;
  const int top = (tile / TILES_X) * 56;
  const int n = top / PERIOD;
  const int y0 = top % PERIOD;
  const int col = (tile % TILES_X) * 72 + lx;
  if (tid >= 288 || n >= BATCH || col >= OUT_W) return;
#pragma unroll
  for (int fy = 0; fy < 32; ++fy) im[fy] = sm[base + fy * 12];
  fft32<1>(re, im);

  float* o = out + (((long long)n * 64 + k) * OUT_H + y0) * OUT_W + col;
  const int rows = OUT_H - y0;
#pragma unroll
  for (int i = 0; i < 28; ++i) {
    if (2 * i < rows) o[(2 * i) * OUT_W] = re[rev5(i)];
    if (2 * i + 1 < rows) o[(2 * i + 1) * OUT_W] = im[rev5(i)];
  }

  // The rows that belong to the next sample.
  const int y1 = y0 - PERIOD;
  if (y1 + 56 > 0 && n + 1 < BATCH) {
    o += (64LL * OUT_H - PERIOD) * OUT_W;
#pragma unroll
    for (int i = 0; i < 28; ++i) {
      if ((unsigned)(y1 + 2 * i) < (unsigned)OUT_H) o[(2 * i) * OUT_W] = re[rev5(i)];
      if ((unsigned)(y1 + 2 * i + 1) < (unsigned)OUT_H) o[(2 * i + 1) * OUT_W] = im[rev5(i)];
    }
  }
}
"""

DIRECT_SOURCE = r"""
__global__ void direct_conv(const float* x, const float* w, const float* bias, float* out,
                            long long total, int has_bias, int C, int H, int W, int K, int OH, int OW,
                            int KH, int KW, int SH, int SW, int PH, int PW, int DH, int DW) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= total) return;
  const int ox = (int)(i % OW);
  const int oy = (int)(i / OW % OH);
  const int k = (int)(i / OW / OH % K);
  const long long n = i / OW / OH / K;
  float acc = 0.0f;
  for (int c = 0; c < C; ++c) {
    const float* xp = x + (n * C + c) * H * W;
    const float* wp = w + ((long long)k * C + c) * KH * KW;
    float part = 0.0f;
    for (int ky = 0; ky < KH; ++ky) {
      const int iy = oy * SH - PH + ky * DH;
      if (iy < 0 || iy >= H) continue;
      for (int kx = 0; kx < KW; ++kx) {
        const int ix = ox * SW - PW + kx * DW;
        if (ix >= 0 && ix < W) part = fmaf(xp[(long long)iy * W + ix], wp[ky * KW + kx], part);
      }
    }
    acc += part;
  }
  out[i] = has_bias ? acc + bias[k] : acc;
}
"""

direct_lib = cuda.compile(DIRECT_SOURCE)
_compiled = {}  # compiled code for each shape


def _fft_lib(**sizes):
    flags = tuple(f"-D{name}={int(value)}" for name, value in sizes.items())
    if flags not in _compiled:
        _compiled[flags] = cuda.compile(FFT_SOURCE, list(flags))
    return _compiled[flags]


class ModelNew(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel_size: tuple, stride: int = 1,
                 padding: tuple = (0, 0), dilation: tuple = (1, 1), bias: bool = False):
        super().__init__()
        self.conv2d = nn.Conv2d(in_channels, out_channels, kernel_size, stride=stride,
                                padding=padding, dilation=dilation, bias=bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        conv = self.conv2d
        assert x.dim() == 4 and x.dtype == torch.float32
        x = x.contiguous()
        w = conv.weight.detach().contiguous()
        N, C, H, W = x.shape
        K, WC, KH, KW = w.shape
        assert C == WC and w.dtype == torch.float32
        SH, SW = conv.stride
        PH, PW = conv.padding
        DH, DW = conv.dilation
        OH = (H + 2 * PH - DH * (KH - 1) - 1) // SH + 1
        OW = (W + 2 * PW - DW * (KW - 1) - 1) // SW + 1
        assert OH > 0 and OW > 0
        out = x.new_empty((N, K, OH, OW))
        if N == 0:
            return out

        if conv.bias is None and (C, K, KH, KW, SH, SW, DH, DW) == (32, 64, 5, 9, 1, 1, 2, 3):
            # Stacked samples share their zero padding; a tile meets at most two of them.
            period = max(H + PH, OH, 64)
            tiles_y = ((N - 1) * period + OH + 55) // 56
            tiles_x = (OW + 71) // 72
            groups = (tiles_y * tiles_x + 3) // 4
            lib = _fft_lib(BATCH=N, IN_H=H, IN_W=W, OUT_H=OH, OUT_W=OW, PAD_H=PH, PAD_W=PW,
                           PERIOD=period, TILES_X=tiles_x, GROUPS=groups)
            wf = x.new_empty((1024 * 32 * 64 * 2,))
            xf = x.new_empty((groups * 1024 * 32 * 24,))
            yf = x.new_empty((groups * 1024 * 64 * 24,))
            lib.input_fft[groups * 32, 384](x, xf)
            lib.weight_fft[512, 128](w, wf)
            lib.mix_channels[256, 512](xf, wf, yf)
            lib.output_fft[groups * 64, 384](yf, out)
            return out

        total = out.numel()
        has_bias = conv.bias is not None
        b = conv.bias.detach().contiguous() if has_bias else w
        direct_lib.direct_conv[(total + 255) // 256, 256](
            x, w, b, out, total, int(has_bias), C, H, W, K, OH, OW, KH, KW, SH, SW, PH, PW, DH, DW)
        return out
