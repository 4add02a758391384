import torch
import torch.nn as nn

from harness_min import cuda

SOURCE = r"""
typedef unsigned int u32;

// Shared layout, in words: 2 buffers x 4 Winograd points x 3 arrays x 8 rows.
// The arrays hold (hi0, hi1), (lo0, lo1) and (hi2, lo2) of the three input channels.
#define PITCH 48
#define ARR 392
#define POINT (3 * ARR)
#define BUF (4 * POINT)

__device__ __forceinline__ float nmin(float a, float b) {
  float r;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b));
  return r;
}

__device__ __forceinline__ u32 pack2(float first, float second) {
  u32 r;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(second), "f"(first));
  return r;
}

// (a, b) = h + l, to about 22 significant bits.
__device__ __forceinline__ void split2(float a, float b, u32& h, u32& l) {
  h = pack2(a, b);
  float ha, hb;
  asm("{\n\t.reg .b16 ta, tb;\n\tmov.b32 {ta, tb}, %2;\n\t"
      "cvt.f32.f16 %0, ta;\n\tcvt.f32.f16 %1, tb;\n\t}"
      : "=f"(ha), "=f"(hb) : "r"(h));
  l = pack2(a - ha, b - hb);
}

__device__ __forceinline__ void mma(float (&c)[4], const u32 (&a)[4], const u32 (&b)[2]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

__device__ __forceinline__ void mma8(float (&c)[4], u32 a0, u32 a1, u32 b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a0), "r"(a1), "r"(b));
}

__device__ __forceinline__ void warm(const float* p) {
  asm volatile("prefetch.global.L2 [%0];" :: "l"(p));
}

// Lane t of a quad holds the spatial taps t and 5 + t, and one word of the centre tap.
struct Frag { u32 H[4], L[4], E[4], C[2]; };
struct Wts { u32 H[3][2], L[3][2], X[3][2], Y[3][2]; };

__device__ __forceinline__ void fetch(float (&r)[3][4], const float* __restrict__ p) {
  #pragma unroll
  for (int d = 0; d < 4; ++d) {
    #pragma unroll
    for (int c = 0; c < 3; ++c) r[c][d] = __ldg(p + c * 24576 + d * 1024);
  }
}

// With the products p0..p3 of these points: y0 = p3 + p1 + p0, and y1 = p3 + p2 - p0.
__device__ __forceinline__ void stage(u32* dst, const float (&r)[3][4]) {
  float v[3][4];
  #pragma unroll
  for (int c = 0; c < 3; ++c) {
    v[c][0] = r[c][2] - r[c][1];
    v[c][1] = r[c][0] - r[c][2];
    v[c][2] = r[c][3] - r[c][1];
    v[c][3] = r[c][1] + r[c][2];
  }
  #pragma unroll
  for (int k = 0; k < 4; ++k) {
    u32 h, l;
    split2(v[0][k], v[1][k], h, l);
    dst[k * POINT] = h;
    dst[k * POINT + ARR] = l;
  }
  #pragma unroll
  for (int k = 0; k < 4; k += 2) {
    u32 h, l;
    split2(v[2][k], v[2][k + 1], h, l);
    dst[k * POINT + 2 * ARR] = __byte_perm(h, l, 0x5410);
    dst[(k + 1) * POINT + 2 * ARR] = __byte_perm(h, l, 0x7632);
  }
}

// The filter's transform, times 8192.
__device__ __forceinline__ void filter(float (&u)[4], const float* s, float scale) {
  const float g0 = s[0] * scale, g1 = s[9] * scale, g2 = s[18] * scale;
  const float ends = g0 + g2;
  u[0] = 0.5f * (ends - g1);
  u[1] = g0;
  u[2] = g2;
  u[3] = 0.5f * (ends + g1);
}

__device__ __forceinline__ void gather(Frag& f, const char* base, const int (&ad)[6], int k) {
  #pragma unroll
  for (int i = 0; i < 4; ++i) f.L[i] = ((const u32*)(base + ad[i]))[k * POINT + ARR];
  #pragma unroll
  for (int i = 0; i < 4; ++i) f.H[i] = ((const u32*)(base + ad[i]))[k * POINT];
  #pragma unroll
  for (int i = 0; i < 4; ++i) f.E[i] = ((const u32*)(base + ad[i]))[k * POINT + 2 * ARR];
  #pragma unroll
  for (int e = 0; e < 2; ++e) f.C[e] = ((const u32*)(base + ad[4 + e]))[k * POINT];
}

// One Winograd point: 16 pixels x 24 channels. The small terms go first.
__device__ __forceinline__ void product(float (&c)[3][4], const Frag& f, const Wts& w) {
  u32 X[4], Z[2];
  #pragma unroll
  for (int e = 0; e < 2; ++e) {
    X[e] = __byte_perm(f.E[e], f.E[2 + e], 0x5410);
    Z[e] = __byte_perm(f.E[e], f.E[2 + e], 0x7632);
    X[2 + e] = f.C[e];
  }
  #pragma unroll
  for (int n = 0; n < 3; ++n) {
    #pragma unroll
    for (int i = 0; i < 4; ++i) c[n][i] = 0.f;
  }
  #pragma unroll
  for (int n = 0; n < 3; ++n) mma(c[n], f.L, w.H[n]);
  #pragma unroll
  for (int n = 0; n < 3; ++n) mma(c[n], f.H, w.L[n]);
  #pragma unroll
  for (int n = 0; n < 3; ++n) mma8(c[n], Z[0], Z[1], w.X[n][0]);
  #pragma unroll
  for (int n = 0; n < 3; ++n) mma(c[n], X, w.Y[n]);
  #pragma unroll
  for (int n = 0; n < 3; ++n) mma(c[n], X, w.X[n]);
  #pragma unroll
  for (int n = 0; n < 3; ++n) mma(c[n], f.H, w.H[n]);
}

// A sample has 7 passes of 128 pixels. The last 4 pixels of 8 samples share one more pass.
// This gives the input position that a thread stages in pass u.
__device__ __forceinline__ const float* source(const float* x, int u, int N, int tid) {
  int sample, pos;
  if (u < 7 * N) {
    sample = u / 7;
    pos = min((((u - 7 * sample) * 128) / 30) * 32 + tid, 1023);
  } else {
    const int warp = tid >> 5, lane = tid & 31;
    sample = min(8 * (u - 7 * N) + (warp >> 2) * 4 + (lane >> 3), N - 1);
    pos = (29 + min(warp & 3, 2)) * 32 + 26 + min(lane & 7, 5);
  }
  return x + (size_t)sample * 73728 + pos;
}

__global__ void __launch_bounds__(256, 1) fused(const float* __restrict__ x,
                                                const float* __restrict__ wt,
                                                const float* __restrict__ bias,
                                                float* __restrict__ out, int N, int passes) {
  __shared__ u32 sm[2 * BUF];
  __shared__ float sw[1944];
  __shared__ float sb[24];
  const float INF = __int_as_float(0x7f800000);
  const int tid = threadIdx.x, warp = tid >> 5, lane = tid & 31, g = lane >> 2, t = lane & 3;
  const int slot = warp * PITCH + lane;

  float held[8];
  #pragma unroll
  for (int i = 0; i < 8; ++i) held[i] = __ldg(wt + min(tid + i * 256, 1943));
  const float bv = __ldg(bias + min(tid, 23));

  const float* cur = source(x, (int)blockIdx.x, N, tid);
  float r[3][4];
  fetch(r, cur);

  // Eight lanes share a sector, so six of them cover the 3 channels of 2 planes.
  const int which = min(lane & 7, 5);
  const int poff = (which % 3) * 24576 + (which / 3) * 1024;
  #pragma unroll
  for (int i = 2; i < 5; ++i) warm(cur + poff + i * 2048);

  bool large = false;
  #pragma unroll
  for (int i = 0; i < 8; ++i) {
    if (tid + i * 256 < 1944) sw[tid + i * 256] = held[i];
    large |= !(fabsf(held[i]) <= 4.f);
  }
  if (tid < 24) sb[tid] = bv;
  stage(sm + slot, r);
  fetch(r, cur + 2048);
  const bool wide = __syncthreads_or(large) != 0;

  Wts w[4];
  #pragma unroll
  for (int n = 0; n < 3; ++n) {
    const float* s = sw + (n * 8 + g) * 81;
    float a[4], b[4];
    #pragma unroll
    for (int j = 0; j < 2; ++j) {
      filter(a, s + 5 * j + t, 8192.f);
      filter(b, s + 27 + 5 * j + t, 8192.f);
      #pragma unroll
      for (int k = 0; k < 4; ++k) split2(a[k], b[k], w[k].H[n][j], w[k].L[n][j]);
    }
    filter(a, s + 54 + t, 8192.f);
    filter(b, s + 59 + t, 8192.f);
    #pragma unroll
    for (int k = 0; k < 4; ++k) split2(a[k], b[k], w[k].X[n][0], w[k].Y[n][0]);
    const float scale = t < 3 ? 8192.f : 0.f;
    filter(a, s + (t < 2 ? 4 : 58), scale);
    filter(b, s + (t < 2 ? 31 : 58), scale);
    #pragma unroll
    for (int k = 0; k < 4; ++k) split2(a[k], b[k], w[k].X[n][1], w[k].Y[n][1]);
  }

  int buf = 0;  // byte offset of the buffer that is being read

  #pragma unroll 1
  for (int u = blockIdx.x; u < passes; u += gridDim.x) {
    const int following = u + (int)gridDim.x;
    const float* nxt = source(x, following < passes ? following : u, N, tid);
    warm(nxt + poff);

    const bool whole = u < 7 * N;
    int sample, P[2], cell[2];
    if (whole) {
      sample = u / 7;
      const int start = (u - 7 * sample) * 128, row0 = start / 30;
      #pragma unroll
      for (int e = 0; e < 2; ++e) {
        P[e] = start + warp * 16 + g + 8 * e;
        const int row = P[e] / 30;
        cell[e] = (row - row0) * PITCH + (P[e] - row * 30);
      }
    } else {
      sample = 8 * (u - 7 * N) + warp;
      P[0] = P[1] = 896 + (g & 3);
      cell[0] = cell[1] = (warp >> 2) * 4 * PITCH + (warp & 3) * 8 + (g & 3);
    }
    int ad[6];
    #pragma unroll
    for (int e = 0; e < 2; ++e) {
      ad[e] = 4 * (cell[e] + (t / 3) * PITCH + t % 3);
      ad[2 + e] = 4 * (cell[e] + ((5 + t) / 3) * PITCH + (5 + t) % 3);
      ad[4 + e] = 4 * (cell[e] + PITCH + 1 + min(t, 2) * ARR);
    }

    float m[3][4];
    #pragma unroll
    for (int n = 0; n < 3; ++n) {
      #pragma unroll
      for (int i = 0; i < 4; ++i) m[n][i] = INF;
    }
    Frag fa, fb;
    gather(fa, (const char*)sm + buf, ad, 0);

    // A step makes two depths, stages the next step and loads the one after that.
    #pragma unroll 1
    for (int s = 0; s < 11; ++s) {
      const char* now = (const char*)sm + buf;
      buf = 4 * BUF - buf;
      char* other = (char*)sm + buf;
      float A[3][4], B[3][4], C[3][4];

      gather(fb, now, ad, 1);
      product(A, fa, w[0]);
      gather(fa, now, ad, 2);

      stage((u32*)other + slot, r);
      fetch(r, (s < 9 ? cur : nxt) + (s < 9 ? s + 2 : s - 9) * 2048);
      warm((s < 7 ? cur : nxt) + ((s < 7 ? s + 5 : s - 6) * 2048 + poff));

      product(B, fb, w[1]);
      gather(fb, now, ad, 3);
      product(C, fa, w[2]);
      #pragma unroll
      for (int n = 0; n < 3; ++n) {
        #pragma unroll
        for (int i = 0; i < 4; ++i) B[n][i] += A[n][i];
      }

      __syncthreads();

      gather(fa, other, ad, 0);
      float D[3][4];
      product(D, fb, w[3]);
      #pragma unroll
      for (int n = 0; n < 3; ++n) {
        #pragma unroll
        for (int i = 0; i < 4; ++i)
          m[n][i] = nmin(m[n][i], nmin(B[n][i], C[n][i] - A[n][i]) + D[n][i]);
      }
    }

    bool bad = wide;
    #pragma unroll
    for (int n = 0; n < 3; ++n) {
      #pragma unroll
      for (int i = 0; i < 4; ++i) {
        m[n][i] *= (1.f / 8192.f);
        bad |= !(fabsf(m[n][i]) < INF);
      }
    }

    // Values outside the range of the split: redo the tile with plain fp32 products.
    if (__any_sync(0xffffffffu, bad)) {
      const float* xs = x + (size_t)min(sample, N - 1) * 73728;
      const int p0 = P[0] + 2 * (P[0] / 30), p1 = P[1] + 2 * (P[1] / 30);
      #pragma unroll
      for (int n = 0; n < 3; ++n) {
        #pragma unroll
        for (int i = 0; i < 4; ++i) m[n][i] = INF;
      }
      #pragma unroll 1
      for (int d = 0; d < 22; ++d) {
        float acc[3][4];
        #pragma unroll
        for (int n = 0; n < 3; ++n) {
          #pragma unroll
          for (int i = 0; i < 4; ++i) acc[n][i] = 0.f;
        }
        #pragma unroll 1
        for (int k = 0; k < 27; ++k) {
          const float* q = xs + ((k / 9) * 24576 + (d + (k % 9) / 3) * 1024 + (k % 3) * 32);
          #pragma unroll
          for (int kw = 0; kw < 3; ++kw) {
            const float a0 = __ldg(q + p0 + kw), a1 = __ldg(q + p1 + kw);
            #pragma unroll
            for (int n = 0; n < 3; ++n) {
              #pragma unroll
              for (int c = 0; c < 2; ++c) {
                const float v = sw[(n * 8 + 2 * t + c) * 81 + k * 3 + kw];
                acc[n][c] = fmaf(a0, v, acc[n][c]);
                acc[n][2 + c] = fmaf(a1, v, acc[n][2 + c]);
              }
            }
          }
        }
        #pragma unroll
        for (int n = 0; n < 3; ++n) {
          #pragma unroll
          for (int i = 0; i < 4; ++i) m[n][i] = nmin(m[n][i], acc[n][i]);
        }
      }
    }

    // A pixel's 24 channels lie in the four lanes of a quad.
    float inv[2];
    #pragma unroll
    for (int e = 0; e < 2; ++e) {
      float peak = -INF;
      #pragma unroll
      for (int n = 0; n < 3; ++n) {
        #pragma unroll
        for (int c = 0; c < 2; ++c) {
          m[n][2 * e + c] += sb[n * 8 + 2 * t + c];
          peak = fmaxf(peak, m[n][2 * e + c]);
        }
      }
      peak = fmaxf(peak, __shfl_xor_sync(0xffffffffu, peak, 1));
      peak = fmaxf(peak, __shfl_xor_sync(0xffffffffu, peak, 2));
      float sum = 0.f;
      #pragma unroll
      for (int n = 0; n < 3; ++n) {
        #pragma unroll
        for (int c = 0; c < 2; ++c) {
          m[n][2 * e + c] = __expf(m[n][2 * e + c] - peak);
          sum += m[n][2 * e + c];
        }
      }
      sum += __shfl_xor_sync(0xffffffffu, sum, 1);
      sum += __shfl_xor_sync(0xffffffffu, sum, 2);
      inv[e] = __fdividef(1.f, sum);
    }
    #pragma unroll
    for (int e = 0; e < 2; ++e) {
      if (whole || (e == 0 && g < 4 && sample < N)) {
        float* o = out + (size_t)sample * 21600 + (P[e] + t * 1800);
        #pragma unroll
        for (int n = 0; n < 3; ++n) {
          #pragma unroll
          for (int c = 0; c < 2; ++c) o[(n * 8 + c) * 900] = m[n][2 * e + c] * inv[e];
        }
      }
    }
    __syncwarp();
    cur = nxt;
  }
}

// Any other shape: y is (A, C, R, P). The minimum over R, then the softmax over C.
__global__ void min_softmax(const float* y, float* out, int A, int C, int R, int P) {
  long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= (long long)A * P) return;
  const float INF = __int_as_float(0x7f800000);
  long long a = i / P, p = i % P;
  float* o = out + a * C * P + p;
  float peak = -INF;
  for (int c = 0; c < C; ++c) {
    const float* src = y + (a * C + c) * R * P + p;
    float m = INF;
    for (int k = 0; k < R; ++k) m = nmin(m, src[(long long)k * P]);
    o[(long long)c * P] = m;
    peak = fmaxf(peak, m);
  }
  float sum = 0.f;
  for (int c = 0; c < C; ++c) {
    float e = expf(o[(long long)c * P] - peak);
    o[(long long)c * P] = e;
    sum += e;
  }
  float inv = 1.f / sum;
  for (int c = 0; c < C; ++c) o[(long long)c * P] *= inv;
}
"""
lib = cuda.compile(SOURCE)


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, dim):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.dim = dim
        self.sms = 132  # persistent blocks, one for each SM of an H200; any count is correct

    def forward(self, x):
        assert x.dim() == 5 and x.dtype == torch.float32
        w = self.conv.weight
        dim = self.dim % 5
        if dim == 2 and x.shape[1:] == (3, 24, 32, 32) and w.shape == (24, 3, 3, 3, 3):
            x = x.contiguous()
            n = x.shape[0]
            assert n < 2000000
            out = x.new_empty((n, 24, 30, 30))
            if n:
                passes = 7 * n + (n + 7) // 8
                lib.fused[min(self.sms, passes), 256](
                    x, w.detach().contiguous(), self.conv.bias.detach(), out, n, passes
                )
            return out

        y = self.conv(x).detach().movedim(dim, 2).contiguous()
        a, c, r, p, q = y.shape
        out = y.new_empty((a, c, p, q))
        if out.numel():
            lib.min_softmax[(a * p * q + 127) // 128, 128](y, out, a, c, r, p * q)
        return out
