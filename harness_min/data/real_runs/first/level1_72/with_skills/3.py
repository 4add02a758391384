import torch
import torch.nn as nn

from harness_min import cuda

FAST = r"""
constexpr int ND = C_D, NH = C_H, NW = C_W, NG = C_G;
constexpr int VOL = ND * NH * NW;
constexpr long long OVOL = 8LL * VOL;
constexpr unsigned TW = (NW + 15) / 16, TH = (NH + 7) / 8, TD = (ND + 1) / 2;

__device__ __forceinline__ float absmax(float m, float v) {
  float r;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(m), "f"(fabsf(v)));
  return r;
}

// a goes to the lower half, b to the upper half.
__device__ __forceinline__ unsigned pack2(float a, float b) {
  unsigned r;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(b), "f"(a));
  return r;
}

__device__ __forceinline__ void split2(float a, float b, unsigned& hi, unsigned& lo) {
  hi = pack2(a, b);
  float fa, fb;
  asm("{ .reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h; }"
      : "=f"(fa), "=f"(fb) : "r"(hi));
  lo = pack2(a - fa, b - fb);
}

// v * s = hi + lo, to 22 bits.
__device__ __forceinline__ void split8(const float (&v)[8], const float s, uint4& hi, uint4& lo) {
  split2(v[0] * s, v[1] * s, hi.x, lo.x);
  split2(v[2] * s, v[3] * s, hi.y, lo.y);
  split2(v[4] * s, v[5] * s, hi.z, lo.z);
  split2(v[6] * s, v[7] * s, hi.w, lo.w);
}

// The block's largest magnitude gives a power-of-two scale. False if it is out of the safe range.
__device__ __forceinline__ bool block_scale(const float m, unsigned* red, float& scale, float& inv) {
  const unsigned u = __reduce_max_sync(0xffffffffu, __float_as_uint(m) & 0x7fffffffu);
  if ((threadIdx.x & 31) == 0) red[threadIdx.x >> 5] = u;
  __syncthreads();
  const unsigned top = max(max(red[0], red[1]), max(red[2], red[3]));
  unsigned e = top == 0u ? 127u : (top >> 23);
  const bool ok = e >= 80u && e <= 175u;
  if (!ok) e = 127u;
  scale = __uint_as_float((268u - e) << 23);
  inv = __uint_as_float((e - 14u) << 23);
  return ok;
}

__device__ __forceinline__ void ldsm4(unsigned (&a)[4], const unsigned p) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"(p) : "memory");
}

__device__ __forceinline__ void ldsm2(unsigned& a, unsigned& b, const unsigned p) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
               : "=r"(a), "=r"(b) : "r"(p) : "memory");
}

__device__ __forceinline__ void mma16(float (&c)[4], const unsigned (&a)[4], const unsigned b0, const unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void mma8(float (&c)[4], const unsigned (&a)[4], const unsigned b0) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a[0]), "r"(a[1]), "r"(b0));
}

// One output row of two channels.
__device__ __forceinline__ void put(const float (&c)[2][4], float* o, const float s, const int on) {
#pragma unroll
  for (int e = 0; e < 2; ++e) {
    float* q = o + e * OVOL;
    asm volatile("{ .reg .pred p; setp.ne.s32 p, %5, 0; @p st.global.cs.v4.f32 [%0], {%1,%2,%3,%4}; }"
                 :: "l"(q), "f"(c[0][e] * s), "f"(c[1][e] * s),
                    "f"(c[0][2 + e] * s), "f"(c[1][2 + e] * s), "r"(on) : "memory");
  }
}

__device__ __forceinline__ void load_a(unsigned (&a)[2][4], const unsigned p) {
  ldsm4(a[0], p);
  ldsm4(a[1], p + 9600);
}

// b is [w parity][hi of s, hi of s + 1, lo of s, lo of s + 1].
__device__ __forceinline__ void load_b(unsigned (&b)[2][4], const unsigned w4, const unsigned w2, const int step) {
  const int p = step / 5, q = step % 5;
  const int j = (q + 1) / 2, ph = (q == 2 || q == 4) ? 1 : 0;
  const int tap = (ph + 4 - 2 * j) * 7 + 5 - 4 * p;
  if (p == 0) {
    ldsm4(b[0], w4 + tap * 272);
  } else {
    ldsm2(b[0][0], b[0][2], w2 + tap * 272);
    b[0][1] = 0u;
    b[0][3] = 0u;
  }
  ldsm4(b[1], w4 + (tap + 1) * 272);
}

// All 35 taps of one kernel depth. acc is [row][h parity][w parity][fragment].
// With STORE, the finished tile `old` is written between the steps.
template <bool STORE>
__device__ __forceinline__ void slice(float (&acc)[4][2][2][4], const unsigned xa, const unsigned w4, const unsigned w2,
                                      const float (&old)[4][2][2][4], float* o, const float s, const int rows) {
  unsigned a[2][6][2][4];
  unsigned b[2][2][4];
  load_b(b[0], w4, w2, 0);
#pragma unroll
  for (int r = 0; r < 4; ++r) load_a(a[0][r], xa + r * 320);
#pragma unroll
  for (int i = 0; i < 10; ++i) {
    const int p = i / 5, q = i % 5;
    const int j = (q + 1) / 2, ph = (q == 2 || q == 4) ? 1 : 0;
    if (i < 9) load_b(b[(i + 1) & 1], w4, w2, i + 1);
    if (q == 0) load_a(a[p][4], xa + 4 * 320 + p * 16);
    if (q == 2) load_a(a[p][5], xa + 5 * 320 + p * 16);
    if (i == 3) {
      load_a(a[1][0], xa + 16);
      load_a(a[1][1], xa + 320 + 16);
    }
    if (i == 4) {
      load_a(a[1][2], xa + 640 + 16);
      load_a(a[1][3], xa + 960 + 16);
    }
    if (STORE && i < 8) {
      put(old[(i >> 1) & 3][i & 1], o + i * (2 * NW), s, (int)((i >> 1) < rows));
    }
    // lo * hi, hi * lo, hi * hi
#pragma unroll
    for (int t = 0; t < 3; ++t) {
      const int ai = t == 0 ? 1 : 0, bi = t == 1 ? 2 : 0;
#pragma unroll
      for (int pw = 0; pw < 2; ++pw) {
#pragma unroll
        for (int r = 0; r < 4; ++r) {
          if (p == 1 && pw == 0) {
            mma8(acc[r][ph][pw], a[p][r + j][ai], b[i & 1][pw][bi]);
          } else {
            mma16(acc[r][ph][pw], a[p][r + j][ai], b[i & 1][pw][bi], b[i & 1][pw][bi + 1]);
          }
        }
      }
    }
  }
}

__device__ __forceinline__ void clear(float (&acc)[4][2][2][4]) {
#pragma unroll
  for (int i = 0; i < 64; ++i) acc[i >> 4][(i >> 3) & 1][(i >> 2) & 1][i & 3] = 0.f;
}

__device__ __forceinline__ void locate(unsigned t, int& n, int& d0, int& h0, int& w0) {
  w0 = (t % TW) * 16; t /= TW;
  h0 = (t % TH) * 8; t /= TH;
  d0 = (t % TD) * 2;
  n = t / TD;
}

__device__ __forceinline__ void fetch(float (&v)[5][8], const float* x, const int g, const int tile, const bool any) {
  int n, d0, h0, w0;
  locate(tile, n, d0, h0, w0);
  const float* xb = x + ((long long)n * NG + g) * OVOL;
#pragma unroll
  for (int i = 0; i < 5; ++i) {
    const int e = threadIdx.x + 128 * i;
    const int row = e / 20, slot = e - row * 20;
    const int dz = row / 10, hy = row - dz * 10;
    const int c = slot < 10 ? 2 * slot : 2 * slot - 19;
    const int id = d0 + dz, ih = h0 - 1 + hy, iw = w0 - 1 + c;
    const bool ok = any && e < 600 && id < ND && (unsigned)ih < (unsigned)NH && (unsigned)iw < (unsigned)NW;
    const float* base = xb + ((id * NH + ih) * NW + iw);
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      const float* q = base + k * VOL;
      asm volatile("{ .reg .pred p; setp.ne.s32 p, %2, 0; mov.f32 %0, 0f00000000; @p ld.global.nc.f32 %0, [%1]; }"
                   : "=f"(v[i][k]) : "l"(q), "r"((int)ok));
    }
  }
}

// Plain fp32, for a tile with non-finite or extreme values.
__device__ __forceinline__ void plain_tile(const float* xb, const float* wg, float* ob, const int d0, const int h0, const int w0) {
#pragma unroll 1
  for (int i = threadIdx.x; i < 16384; i += 128) {
    const int ow = 2 * w0 + (i & 31), oh = 2 * h0 + ((i >> 5) & 15);
    const int od = 2 * d0 + ((i >> 9) & 3), co = i >> 11;
    if (ow >= 2 * NW || oh >= 2 * NH || od >= 2 * ND) continue;
    float sum = 0.f;
#pragma unroll 1
    for (int kd = (od + 1) & 1; kd < 3; kd += 2) {
      const int id = (od + 1 - kd) / 2;
      if (id < 0 || id >= ND) continue;
#pragma unroll 1
      for (int kh = oh & 1; kh < 5; kh += 2) {
        const int ih = (oh + 2 - kh) / 2;
        if (ih < 0 || ih >= NH) continue;
#pragma unroll 1
        for (int kw = (ow + 3) & 1; kw < 7; kw += 2) {
          const int iw = (ow + 3 - kw) / 2;
          if (iw < 0 || iw >= NW) continue;
          const float* xp = xb + ((id * NH + ih) * NW + iw);
          const float* wp = wg + (co * 105 + kd * 35 + kh * 7 + kw);
#pragma unroll
          for (int ci = 0; ci < 8; ++ci) sum = fmaf(xp[ci * VOL], wp[ci * 840], sum);
        }
      }
    }
    ob[co * OVOL + ((long long)od * (2 * NH) + oh) * (2 * NW) + ow] = sum;
  }
}

__global__ void __launch_bounds__(128, 2) convt_fast(const float* __restrict__ x, const float* __restrict__ w, float* __restrict__ out, int tiles, int stride) {
  // Planes hi and lo, each [3 depths][10 rows][10 even columns, 10 odd columns] of 8 channels.
  __shared__ uint4 sx[1200];
  // [tap][8 hi rows, 8 lo rows, padding]; a row is one output channel.
  __shared__ uint4 sw[105 * 17];
  __shared__ unsigned red[8];

  const int tid = threadIdx.x;
  const int lane = tid & 31, warp = tid >> 5;
  const int g = blockIdx.x % NG;
  int tile = blockIdx.x / NG;
  const float* wg = w + (long long)g * 6720;

  float v[5][8];
  float winv;
  bool wok;
  {
    float u[7][8];
#pragma unroll
    for (int i = 0; i < 7; ++i) {
      const int e = min(tid + 128 * i, 839);
#pragma unroll
      for (int k = 0; k < 8; ++k) u[i][k] = __ldg(wg + e + k * 840);
    }
    fetch(v, x, g, tile, tile < tiles);
    float m = 0.f;
#pragma unroll
    for (int i = 0; i < 7; ++i) {
      float mi = 0.f;
#pragma unroll
      for (int k = 0; k < 8; ++k) mi = absmax(mi, u[i][k]);
      m = absmax(m, mi);
    }
    float ws;
    wok = block_scale(m, red + 4, ws, winv);
#pragma unroll
    for (int i = 0; i < 7; ++i) {
      const int e = tid + 128 * i;
      if (e < 840) {
        const int co = e / 105, tap = e - co * 105;
        uint4 hi, lo;
        split8(u[i], ws, hi, lo);
        sw[tap * 17 + co] = hi;
        sw[tap * 17 + 8 + co] = lo;
      }
    }
  }

  const int wd = warp >> 1, wh = warp & 1;
  // MMA row m < 8 is column 2m of the tile, and row m + 8 is column 2m + 1.
  // The upper half of k is the next column.
  const int odd = (lane >> 3) & 1, upper = lane >> 4;
  const int shift = odd + upper;
  const unsigned xa = (unsigned)__cvta_generic_to_shared(sx)
                    + 16 * ((wd * 10 + wh * 4) * 20 + (lane & 7) + (shift == 1 ? 10 : (shift >> 1)));
  const unsigned wb = (unsigned)__cvta_generic_to_shared(sw) + 16 * (lane & 7);
  const unsigned w4 = wb + upper * 128 - odd * 544;
  const unsigned w2 = wb + odd * 128;

  float even_d[4][2][2][4], odd_d[4][2][2][4];
  clear(odd_d);
  float* po = out;
  float ps = 0.f;
  int prows = 0;

#pragma unroll 1
  for (; tile < tiles; tile += stride) {
    float m = 0.f;
#pragma unroll
    for (int i = 0; i < 5; ++i) {
      float mi = 0.f;
#pragma unroll
      for (int k = 0; k < 8; ++k) mi = absmax(mi, v[i][k]);
      m = absmax(m, mi);
    }
    float xs, xinv;
    // Its barrier also ends the reads of the previous tile.
    const bool xok = block_scale(m, red, xs, xinv);
#pragma unroll
    for (int i = 0; i < 5; ++i) {
      const int e = tid + 128 * i;
      if (e < 600) {
        uint4 hi, lo;
        split8(v[i], xs, hi, lo);
        sx[e] = hi;
        sx[600 + e] = lo;
      }
    }

    int n, d0, h0, w0;
    locate(tile, n, d0, h0, w0);
    const long long ng = (long long)n * NG + g;
    const bool ok = xok && wok;
    if (!ok) plain_tile(x + ng * OVOL, wg, out + ng * 8 * OVOL, d0, h0, w0);
    __syncthreads();

    const int ad = d0 + wd, ah = h0 + wh * 4, aw = w0 + 2 * (lane >> 2);
    float* o = out + (ng * 8 + 2 * (lane & 3)) * OVOL
             + ((2 * ad * (2 * NH) + 2 * ah) * (2 * NW) + 2 * aw);
    const int rows = (ok && ad < ND && aw < NW) ? NH - ah : 0;
    const float s = xinv * winv;

    clear(even_d);
    slice<true>(even_d, xa, w4 + 35 * 272, w2 + 35 * 272, odd_d, po, ps, prows);
    clear(odd_d);
    slice<true>(odd_d, xa, w4 + 70 * 272, w2 + 70 * 272, even_d, o, s, rows);
    fetch(v, x, g, tile + stride, tile + stride < tiles);
    __syncwarp();
    slice<false>(odd_d, xa + 3200, w4, w2, even_d, o, s, 0);

    po = o + 4 * NH * NW;
    ps = s;
    prows = rows;
  }

#pragma unroll
  for (int i = 0; i < 8; ++i) {
    put(odd_d[i >> 1][i & 1], po + i * (2 * NW), ps, (int)((i >> 1) < prows));
  }
}
"""

GENERIC = r"""
__global__ void convt_any(const float* x, const float* w, const float* bias, float* out, long long total, int D, int H, int W, int OD, int OH, int OW) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= total) return;
  long long t = i;
  const int ow = t % OW; t /= OW;
  const int oh = t % OH; t /= OH;
  const int od = t % OD; t /= OD;
  const int oc = t % (C_COG * C_G);
  const long long n = t / (C_COG * C_G);
  const int g = oc / C_COG, co = oc % C_COG;
  const long long S = (long long)D * H * W;
  const long long K = C_KD * C_KH * C_KW;
  const float* xb = x + (n * C_G + g) * C_CIG * S;
  const float* wb = w + ((long long)g * C_CIG * C_COG + co) * K;
  float acc = 0.f;
  for (int kd = (od + C_PD) % C_SD; kd < C_KD; kd += C_SD) {
    const int id = (od + C_PD - kd) / C_SD;
    if (id < 0 || id >= D) continue;
    for (int kh = (oh + C_PH) % C_SH; kh < C_KH; kh += C_SH) {
      const int ih = (oh + C_PH - kh) / C_SH;
      if (ih < 0 || ih >= H) continue;
      for (int kw = (ow + C_PW) % C_SW; kw < C_KW; kw += C_SW) {
        const int iw = (ow + C_PW - kw) / C_SW;
        if (iw < 0 || iw >= W) continue;
        const float* xp = xb + ((long long)id * H + ih) * W + iw;
        const float* wp = wb + (kd * C_KH + kh) * C_KW + kw;
        for (int ci = 0; ci < C_CIG; ++ci) acc = fmaf(xp[ci * S], wp[ci * C_COG * K], acc);
      }
    }
  }
  if (C_BIAS) acc += bias[oc];
  out[i] = acc;
}
"""

_fast_libs = {}
_generic_libs = {}
_sm_counts = {}


def _fast(D, H, W, G):
    key = (D, H, W, G)
    if key not in _fast_libs:
        _fast_libs[key] = cuda.compile(
            FAST, [f"-DC_D={D}", f"-DC_H={H}", f"-DC_W={W}", f"-DC_G={G}"])
    return _fast_libs[key]


def _generic(flags):
    if flags not in _generic_libs:
        _generic_libs[flags] = cuda.compile(GENERIC, list(flags))
    return _generic_libs[flags]


def _sms(device):
    if device.type != "cuda" or not torch.cuda.is_available():
        return 132
    if device not in _sm_counts:
        _sm_counts[device] = torch.cuda.get_device_properties(device).multi_processor_count
    return _sm_counts[device]


class ModelNew(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel_size: tuple, stride: tuple = (1, 1, 1), padding: tuple = (0, 0, 0), output_padding: tuple = (0, 0, 0), groups: int = 1, bias: bool = False):
        super().__init__()
        self.conv_transpose3d = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding,
            output_padding=output_padding, groups=groups, bias=bias)
        m = self.conv_transpose3d
        self.fast = (
            tuple(m.kernel_size) == (3, 5, 7)
            and tuple(m.stride) == (2, 2, 2)
            and tuple(m.padding) == (1, 2, 3)
            and tuple(m.output_padding) == (1, 1, 1)
            and in_channels == 8 * groups
            and out_channels == 8 * groups
            and not bias
        )
        defs = {"G": groups, "CIG": in_channels // groups, "COG": out_channels // groups,
                "BIAS": int(bool(bias))}
        for i, axis in enumerate("DHW"):
            defs["K" + axis] = m.kernel_size[i]
            defs["S" + axis] = m.stride[i]
            defs["P" + axis] = m.padding[i]
        self.flags = tuple(f"-DC_{k}={v}" for k, v in defs.items())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.dim() == 4:
            return self.forward(x.unsqueeze(0)).squeeze(0)
        m = self.conv_transpose3d
        w = m.weight.detach().contiguous()
        assert x.dtype == torch.float32 and w.dtype == torch.float32
        x = x.contiguous()
        N, C, D, H, W = x.shape
        assert C == m.in_channels

        if self.fast and W % 2 == 0 and 0 < x.numel() and D * H * W < (1 << 24):
            G = m.groups
            out = x.new_empty((N, C, 2 * D, 2 * H, 2 * W))
            tiles = N * ((D + 1) // 2) * ((H + 7) // 8) * ((W + 15) // 16)
            per_group = min(tiles, max(1, 2 * _sms(x.device) // G))
            _fast(D, H, W, G).convt_fast[per_group * G, 128](x, w, out, tiles, per_group)
            return out

        OD, OH, OW = [
            (s - 1) * m.stride[i] - 2 * m.padding[i] + m.kernel_size[i] + m.output_padding[i]
            for i, s in enumerate((D, H, W))
        ]
        out = x.new_empty((N, m.out_channels, OD, OH, OW))
        total = out.numel()
        if total:
            b = w if m.bias is None else m.bias.detach().contiguous()
            _generic(self.flags).convt_any[(total + 255) // 256, 256](
                x, w, b, out, total, D, H, W, OD, OH, OW)
        return out
