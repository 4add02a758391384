import torch
import torch.nn as nn

from harness_min import cuda

SOURCE = r"""
typedef long long ll;
#define VROW 72
#define STAGE (8 * VROW)
#define PLANE 16384

// Row p of the F(6,3) filter transform, applied to three taps.
__device__ __forceinline__ double filt(int p, double g0, double g1, double g2) {
  if (p == 0) return g0;
  if (p == 7) return g2;
  if (!(p & 1)) g1 = -g1;
  if (p <= 2) return (g0 + g1 + g2) * (-2.0 / 9.0);
  if (p <= 4) return (g0 + 2 * g1 + 4 * g2) * (1.0 / 90.0);
  return (4 * g0 + 2 * g1 + g2) * (1.0 / 180.0);
}

// U holds doubles in fragment order: [channel block][64 points][half][Cp / 4][9][32 lanes][2].
__global__ void prep(const float* w, float* U, ll C, ll Cp, ll K, ll total) {
  ll i = (ll)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= total) return;
  int c = (int)(i % 48);
  ll t = i / 48;
  ll ci = t % Cp;
  t /= Cp;
  int p = (int)(t & 63);
  ll co = (t >> 6) * 48 + c;
  double g[3] = {0.0, 0.0, 0.0};
  if (co < K && ci < C) {
    const float* s = w + (ci * K + co) * 27;
    #pragma unroll
    for (int k = 0; k < 3; ++k) {
      double h[3];
      #pragma unroll
      for (int a = 0; a < 3; ++a) {
        const int o = 26 - a * 9 - k;
        h[a] = filt(p & 7, s[o], s[o - 3], s[o - 6]);
      }
      g[k] = filt(p >> 3, h[0], h[1], h[2]);
    }
  }
  double r[6];
  r[0] = 0.25 * g[0];
  r[1] = (g[0] + g[1] + g[2]) * (-1.0 / 6.0);
  r[2] = (g[0] - g[1] + g[2]) * (-1.0 / 6.0);
  r[3] = (g[0] + 2 * g[1] + 4 * g[2]) * (1.0 / 24.0);
  r[4] = (g[0] - 2 * g[1] + 4 * g[2]) * (1.0 / 24.0);
  r[5] = g[2];
  const int side = c / 24, n = (c % 24) >> 3;
  const int lane = (c & 7) * 4 + (int)(ci & 3);
  double* u = (double*)U + ((t * 2 + side) * (Cp >> 2) + (ci >> 2)) * 576 + lane * 2;
  #pragma unroll
  for (int q = 0; q < 6; ++q) {
    const int f = q * 3 + n;
    u[(f >> 1) * 64 + (f & 1)] = r[q];
  }
}

__device__ __forceinline__ void fwd8(float& r0, float& r1, float& r2, float& r3,
                                     float& r4, float& r5, float& r6, float& r7) {
  const float d0 = r0, d1 = r1, d2 = r2, d3 = r3, d4 = r4, d5 = r5, d6 = r6, d7 = r7;
  r0 = fmaf(5.25f, d4 - d2, d0 - d6);
  r7 = fmaf(5.25f, d3 - d5, d7 - d1);
  float a = fmaf(-4.25f, d4, d2 + d6);
  float b = fmaf(-4.25f, d3, d1 + d5);
  r1 = a + b;
  r2 = a - b;
  a = fmaf(-1.25f, d4, fmaf(0.25f, d2, d6));
  b = fmaf(2.0f, d5, fmaf(-2.5f, d3, 0.5f * d1));
  r3 = a + b;
  r4 = a - b;
  a = fmaf(-5.0f, d4, fmaf(4.0f, d2, d6));
  b = fmaf(0.5f, d5, fmaf(-2.5f, d3, 2.0f * d1));
  r5 = a + b;
  r6 = a - b;
}

__device__ __forceinline__ void inv8(float& r0, float& r1, float& r2, float& r3,
                                     float& r4, float& r5, float r6, float r7) {
  const float s1 = r1 + r2, t1 = r1 - r2;
  const float s2 = r3 + r4, t2 = r3 - r4;
  const float s3 = r5 + r6, t3 = r5 - r6;
  r0 = fmaf(32.f, s3, r0) + (s1 + s2);
  r1 = fmaf(16.f, t3, fmaf(2.f, t2, t1));
  r2 = fmaf(8.f, s3, fmaf(4.f, s2, s1));
  r3 = fmaf(4.f, t3, fmaf(8.f, t2, t1));
  r4 = fmaf(2.f, s3, fmaf(16.f, s2, s1));
  r5 = fmaf(32.f, t2, r7) + (t1 + t3);
}

// A position is (n, depth tile, height tile, j), where j < W + 2 holds column j - 2.
// V[position / 256][Cp][64 points][256], with one more tile of zeros at the end.
__global__ void __launch_bounds__(256, 2)
to_points(const float* __restrict__ x, float* __restrict__ V,
          ll N_, ll C_, ll Cp_, ll D_, ll H_, ll W_, ll tiles_) {
  const int N = (int)N_, C = (int)C_, D = (int)D_, H = (int)H_, W = (int)W_;
  const unsigned tiles = (unsigned)tiles_;
  const unsigned OW = W + 2, TH = (H + 7) / 6, TD = (D + 7) / 6;
  const int c = (int)(blockIdx.x / tiles);
  const unsigned pt = blockIdx.x % tiles;
  unsigned t = pt * 256 + threadIdx.x;
  const int iw = (int)(t % OW) - 2; t /= OW;
  const int h0 = (int)(t % TH) * 6 - 2; t /= TH;
  const int z0 = (int)(t % TD) * 6 - 2;
  const int n = (int)(t / TD);
  const bool ok = n < N && c < C && iw >= 0;
  const ll HW = (ll)H * W;
  const float* src = x + (((ll)n * C + c) * D + z0) * HW + (ll)h0 * W + iw;

  float d[8][8];
  #pragma unroll
  for (int a = 0; a < 8; ++a) {
    const bool oka = ok && (unsigned)(z0 + a) < (unsigned)D;
    const float* s = src + a * HW;
    #pragma unroll
    for (int b = 0; b < 8; ++b) {
      float v = 0.f;
      if (oka && (unsigned)(h0 + b) < (unsigned)H) v = __ldg(s + b * W);
      d[a][b] = v;
    }
  }
  #pragma unroll
  for (int b = 0; b < 8; ++b)
    fwd8(d[0][b], d[1][b], d[2][b], d[3][b], d[4][b], d[5][b], d[6][b], d[7][b]);
  float* dst = V + ((ll)pt * Cp_ + c) * PLANE + threadIdx.x;
  #pragma unroll
  for (int a = 0; a < 8; ++a) {
    fwd8(d[a][0], d[a][1], d[a][2], d[a][3], d[a][4], d[a][5], d[a][6], d[a][7]);
    #pragma unroll
    for (int b = 0; b < 8; ++b) dst[(a * 8 + b) * 256] = d[a][b];
  }
}

__device__ __forceinline__ void cp16(unsigned dst, const float* src) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(dst), "l"(src) : "memory");
}

__device__ __forceinline__ void dmma(double (&c)[4], double a0, double a1, double b) {
  asm volatile(
      "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
      "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
      : "d"(a0), "d"(a1), "d"(b));
}

// The F(4,3) input transform.
__device__ __forceinline__ void fwd6(double (&v)[6], double d0, double d1, double d2,
                                     double d3, double d4, double d5) {
  const double a = fma(-4.0, d2, d4), b = fma(-4.0, d1, d3);
  const double c = d4 - d2, e = d3 - d1;
  v[0] = fma(4.0, d0, fma(-5.0, d2, d4));
  v[1] = a + b;
  v[2] = a - b;
  v[3] = fma(2.0, e, c);
  v[4] = fma(-2.0, e, c);
  v[5] = fma(4.0, d1, fma(-5.0, d3, d5));
}

// A task is (channel block, point, 256 positions).
__device__ __forceinline__ const float* task_input(const float* V, unsigned task,
                                                   unsigned tiles, int Cp, int duo) {
  const unsigned kp = task / tiles, pt = task - kp * tiles;
  return V + (ll)pt * Cp * PLANE + ((kp & 63) * 256 + duo * 64);
}

// Eight channels of 68 positions. In a row, even and odd groups of four are kept apart.
#define FETCH(slot) do { \
    if (ft < last) { \
      const unsigned s_ = sbase + (slot) * (STAGE * 4); \
      cp16(s_ + doff, fv + goff); \
      cp16(s_ + doff + 4 * VROW * 4, fv + goff + 4 * PLANE); \
      if (l < 8) cp16(s_ + (l * VROW + 32) * 4, fv + hoff); \
      fv += 8 * PLANE; \
      if (++fk == chunks) { \
        fk = 0; \
        ++ft; \
        fv = task_input(V, ft, tiles, Cp, duo); \
      } \
    } \
    asm volatile("cp.async.commit_group;" ::: "memory"); \
  } while (0)

// Persistent: a block stays on one point for long, so that its filters stay in L1.
// Two warps share 64 positions, and each makes 24 output channels.
__global__ void __launch_bounds__(256, 1)
product(const float* __restrict__ V, const float* __restrict__ U, float* __restrict__ M,
        ll Cp_, ll KB_, ll tiles_) {
  __shared__ float4 buf[4 * 3 * STAGE / 4];
  const int Cp = (int)Cp_, KB = (int)KB_;
  const unsigned tiles = (unsigned)tiles_;
  const int tid = threadIdx.x, lane = tid & 31, l = tid & 63;
  const int duo = tid >> 6, side = (tid >> 5) & 1;
  const int g = lane >> 2, t = lane & 3;
  const int chunks = Cp >> 3;
  const ll tasks = KB_ * 64 * tiles_;
  const unsigned first = (unsigned)(tasks * (ll)blockIdx.x / (ll)gridDim.x);
  const unsigned last = (unsigned)(tasks * ((ll)blockIdx.x + 1) / (ll)gridDim.x);

  const float* sm = (const float*)buf + duo * (3 * STAGE);
  const unsigned sbase = (unsigned)__cvta_generic_to_shared(buf) + duo * (3 * STAGE * 4);
  const unsigned doff = ((l >> 4) * VROW + (l & 1) * 36 + ((l & 15) >> 1) * 4) * 4;
  const int goff = (l >> 4) * PLANE + (l & 15) * 4;
  const int hoff = (l & 7) * PLANE + (duo == 3 ? Cp * PLANE - 192 : 64);

  unsigned ft = first;
  int fk = 0;
  const float* fv = task_input(V, ft, tiles, Cp, duo);
  FETCH(0);
  FETCH(1);

  int st = 0;
  #pragma unroll 1
  for (unsigned task = first; task < last; ++task) {
    const unsigned kp = task / tiles;
    const double2* up = (const double2*)U + ((ll)kp * 2 + side) * (Cp >> 2) * 288 + lane;

    double acc[18][4];
    #pragma unroll
    for (int f = 0; f < 18; ++f) {
      #pragma unroll
      for (int e = 0; e < 4; ++e) acc[f][e] = 0.0;
    }

    #pragma unroll 1
    for (int k = 0; k < chunks; ++k) {
      asm volatile("cp.async.wait_group 1;" ::: "memory");
      __syncwarp();
      asm volatile("bar.sync %0, 64;" :: "r"(duo + 1) : "memory");
      const int ns = st == 0 ? 2 : st - 1;
      FETCH(ns);
      __syncwarp();
      const float* vs = sm + st * STAGE + t * VROW + g * 4;
      #pragma unroll
      for (int s = 0; s < 2; ++s) {
        const float4 e0 = *(const float4*)(vs + s * 4 * VROW);
        const float4 e1 = *(const float4*)(vs + s * 4 * VROW + 36);
        const float2 e2 = *(const float2*)(vs + s * 4 * VROW + 4);
        const double d4 = (double)e1.x, d5 = (double)e1.y;
        double va[6], vb[6];
        fwd6(va, (double)e0.x, (double)e0.y, (double)e0.z, (double)e0.w, d4, d5);
        fwd6(vb, d4, d5, (double)e1.z, (double)e1.w, (double)e2.x, (double)e2.y);
        #pragma unroll
        for (int i = 0; i < 9; ++i) {
          const double2 b = __ldg(up + (s * 9 + i) * 32);
          dmma(acc[2 * i], va[(2 * i) / 3], vb[(2 * i) / 3], b.x);
          dmma(acc[2 * i + 1], va[(2 * i + 1) / 3], vb[(2 * i + 1) / 3], b.y);
        }
      }
      up += 576;
      st = st == 2 ? 0 : st + 1;
    }

    // M[position / 256][KB * 48][64 points][256]. In 64 positions, even groups of four come first.
    const unsigned pt = task - kp * tiles;
    float* dst = M + (((ll)pt * KB + (kp >> 6)) * 48 + side * 24 + 2 * t) * PLANE
                 + ((kp & 63) * 256 + duo * 64 + g * 4);
    #pragma unroll
    for (int n = 0; n < 3; ++n) {
      #pragma unroll
      for (int e = 0; e < 4; ++e) {
        const double s1 = acc[3 + n][e] + acc[6 + n][e], t1 = acc[3 + n][e] - acc[6 + n][e];
        const double s2 = acc[9 + n][e] + acc[12 + n][e], t2 = acc[9 + n][e] - acc[12 + n][e];
        const float y0 = (float)(acc[n][e] + s1 + s2);
        const float y1 = (float)fma(2.0, t2, t1);
        const float y2 = (float)fma(4.0, s2, s1);
        const float y3 = (float)(fma(8.0, t2, t1) + acc[15 + n][e]);
        float* o = dst + ((n * 8 + (e & 1)) * PLANE + (e >> 1) * 32);
        asm volatile("st.global.L1::no_allocate.v4.f32 [%0], {%1,%2,%3,%4};"
                     :: "l"(o), "f"(y0), "f"(y1), "f"(y2), "f"(y3) : "memory");
      }
    }
  }
}

__global__ void __launch_bounds__(256, 2)
from_points(const float* __restrict__ M, float* __restrict__ out,
            ll N_, ll K_, ll Kp_, ll OD_, ll OH_, ll OW_, ll tiles_) {
  const int N = (int)N_, OD = (int)OD_, OH = (int)OH_, OW = (int)OW_;
  const unsigned tiles = (unsigned)tiles_;
  const unsigned TH = (OH + 5) / 6, TD = (OD + 5) / 6;
  const int tid = threadIdx.x;
  const int co = (int)(blockIdx.x / tiles);
  const unsigned pt = blockIdx.x % tiles;
  unsigned t = pt * 256 + tid;
  const int ow = (int)(t % (unsigned)OW); t /= (unsigned)OW;
  const int h0 = (int)(t % TH) * 6; t /= TH;
  const int z0 = (int)(t % TD) * 6;
  const int n = (int)(t / TD);
  if (n >= N) return;
  const float* src = M + ((ll)pt * Kp_ + co) * PLANE
                     + ((tid & 192) + ((tid >> 2) & 1) * 32 + ((tid >> 3) & 7) * 4 + (tid & 3));
  float d[8][8];
  #pragma unroll
  for (int a = 0; a < 8; ++a) {
    #pragma unroll
    for (int b = 0; b < 8; ++b) d[a][b] = __ldg(src + (a * 8 + b) * 256);
  }
  #pragma unroll
  for (int b = 0; b < 8; ++b)
    inv8(d[0][b], d[1][b], d[2][b], d[3][b], d[4][b], d[5][b], d[6][b], d[7][b]);
  const ll HW = (ll)OH * OW;
  float* dst = out + (((ll)n * K_ + co) * OD + z0) * HW + (ll)h0 * OW + ow;
  #pragma unroll
  for (int a = 0; a < 6; ++a) {
    inv8(d[a][0], d[a][1], d[a][2], d[a][3], d[a][4], d[a][5], d[a][6], d[a][7]);
    float* o = dst + a * HW;
    #pragma unroll
    for (int b = 0; b < 6; ++b) {
      if (z0 + a < OD && h0 + b < OH) o[b * OW] = d[a][b];
    }
  }
}

__global__ void gather_any(const float* x, const float* w, float* out, ll total, ll C, ll K,
                           ll D, ll H, ll W, ll OD, ll OH, ll OW, ll ks, ll st, ll pad, ll G) {
  ll i = (ll)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= total) return;
  ll t = i;
  ll ow = t % OW; t /= OW;
  ll oh = t % OH; t /= OH;
  ll od = t % OD; t /= OD;
  ll co = t % K, n = t / K;
  ll Cg = C / G, Kg = K / G, g = co / Kg, k3 = ks * ks * ks;
  float acc = 0.f;
  for (ll a = 0; a < ks; ++a) {
    ll id = od + pad - a;
    if (id < 0 || id % st || id / st >= D) continue;
    for (ll b = 0; b < ks; ++b) {
      ll ih = oh + pad - b;
      if (ih < 0 || ih % st || ih / st >= H) continue;
      for (ll c = 0; c < ks; ++c) {
        ll iw = ow + pad - c;
        if (iw < 0 || iw % st || iw / st >= W) continue;
        const float* xp = x + (((n * C + g * Cg) * D + id / st) * H + ih / st) * W + iw / st;
        const float* wp = w + (g * Cg * Kg + co % Kg) * k3 + (a * ks + b) * ks + c;
        for (ll ci = 0; ci < Cg; ++ci) acc = fmaf(xp[ci * D * H * W], wp[ci * Kg * k3], acc);
      }
    }
  }
  out[i] = acc;
}
"""
lib = cuda.compile(SOURCE)

BLOCKS = 132  # one for each SM of an H200; any number gives the same result


def cdiv(a, b):
    return -(-a // b)


class ModelNew(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel_size: int, stride: int = 1,
                 padding: int = 0, output_padding: int = 0, groups: int = 1, bias: bool = False):
        super().__init__()
        self.conv_transpose3d = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size=(kernel_size, kernel_size, kernel_size),
            stride=stride, padding=padding, output_padding=output_padding, groups=groups, bias=bias)
        self.settings = (kernel_size, stride, padding, output_padding, groups)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        conv = self.conv_transpose3d
        assert x.dim() == 5 and x.shape[1] == conv.in_channels
        assert x.dtype == torch.float32 and conv.weight.dtype == torch.float32
        x = x.contiguous()
        w = conv.weight.detach().contiguous()
        N, C, D, H, W = x.shape
        K = conv.out_channels
        ks, st, pad, extra, G = self.settings
        OD, OH, OW = [(s - 1) * st - 2 * pad + ks + extra for s in (D, H, W)]
        out = x.new_empty((N, K, OD, OH, OW))
        total = out.numel()
        if total == 0:
            return out

        if self.settings == (3, 1, 0, 0, 1):
            kb = cdiv(K, 48)
            Kp = kb * 48
            Cp = cdiv(C, 8) * 8
            positions = N * cdiv(OD, 6) * cdiv(OH, 6) * OW
            assert positions < 2 ** 28 and Cp < 2 ** 16
            tiles = cdiv(positions, 256)
            count = kb * 64 * Cp * 48
            U = x.new_empty((count * 12,))  # room for six doubles each
            V = x.new_empty(((tiles + 1) * Cp * 16384,))
            M = x.new_empty((tiles * Kp * 16384,))
            lib.to_points[(tiles + 1) * Cp, 256](x, V, N, C, Cp, D, H, W, tiles + 1)
            lib.prep[cdiv(count, 256), 256](w, U, C, Cp, K, count)
            lib.product[min(BLOCKS, tiles * kb * 64), 256](V, U, M, Cp, kb, tiles)
            lib.from_points[tiles * K, 256](M, out, N, K, Kp, OD, OH, OW, tiles)
        else:
            lib.gather_any[cdiv(total, 256), 256](
                x, w, out, total, C, K, D, H, W, OD, OH, OW, ks, st, pad, G)

        if conv.bias is not None:
            out += conv.bias.detach().view(1, -1, 1, 1, 1)
        return out
