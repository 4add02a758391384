import torch
import torch.nn as nn

from harness_min import cuda

SOURCE = r"""
#define L2E 1.4426950408889634f

__device__ __forceinline__ float ex2_(float x) {
  float r; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x)); return r;
}
__device__ __forceinline__ float rcp_(float x) {
  float r; asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x)); return r;
}

// One input row starts output row A, continues B and finishes C.
__device__ __forceinline__ void row_step(const float (&u)[144], float (&A)[6], float (&B)[6],
                                         float (&C)[6], float4 (&pre)[3],
                                         const float4* cur, const float4* nxt) {
#pragma unroll
  for (int p = 0; p < 4; ++p) {
    const float4 a = pre[0], b = pre[1], c = pre[2];
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      if (p < 3) pre[i] = cur[3 * (p + 1) + i];
      else pre[i] = nxt[i];
    }
    const float v[12] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w, c.x, c.y, c.z, c.w};
#pragma unroll
    for (int e = 0; e < 12; ++e) {
      const int ci = 2 * p + e / 6, j = e % 6;
      C[j] = fmaf(v[e], u[ci * 18 + 12 + j], C[j]);
      B[j] = fmaf(v[e], u[ci * 18 + 6 + j], B[j]);
      if (ci == 0) A[j] = v[e] * u[j];
      else A[j] = fmaf(v[e], u[ci * 18 + j], A[j]);
    }
  }
}

__device__ __forceinline__ void emit(const float (&m)[6], float (&s)[4], float (&q)[4], float4* dst) {
  const float a = m[1] + m[2], b = m[1] - m[2], c = m[3] + m[4], d = m[3] - m[4];
  const float o[4] = {m[0] + a + c, fmaf(2.f, d, b), fmaf(4.f, c, a), fmaf(8.f, d, b) + m[5]};
  *dst = make_float4(o[0], o[1], o[2], o[3]);
#pragma unroll
  for (int i = 0; i < 4; ++i) { s[i] += o[i]; q[i] = fmaf(o[i], o[i], q[i]); }
}

// y is [n][row][tile][channel][4 pixels], without the bias.
__global__ void __launch_bounds__(128, 2)
conv_wino(const float* __restrict__ x, const float* __restrict__ w, float* __restrict__ y,
          float* __restrict__ part, int H, int W, int strips, int chunks, int vec) {
  __shared__ float4 sm[3072];
  const int tid = threadIdx.x;
  const int strip = blockIdx.x % strips;
  const int chunk = (blockIdx.x / strips) % chunks;
  const int n = blockIdx.x / (strips * chunks);
  const int OH = H - 2, OW = W - 2, T = strips * 2;
  const int h0 = chunk * 126;
  const int rows = min(126, OH - h0);
  {
    const int t = tid & 1, ci = (tid >> 1) & 7, r0 = tid >> 4;
    const int col = (strip * 2 + t) * 4;
    const float* src = x + (((long long)n * 8 + ci) * H + h0 + r0) * W + col;
    float4 lo[16];
    float2 hi[16];
    if (vec) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const bool ok = h0 + r0 + 8 * i < H;
        const float* p = src + 8 * i * W;
        lo[i] = make_float4(0.f, 0.f, 0.f, 0.f);
        hi[i] = make_float2(0.f, 0.f);
        if (ok && col < W) lo[i] = *(const float4*)p;
        if (ok && col + 4 < W) hi[i] = *(const float2*)(p + 4);
      }
    } else {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const bool ok = h0 + r0 + 8 * i < H;
        const float* p = src + 8 * i * W;
        lo[i].x = (ok && col < W) ? p[0] : 0.f;
        lo[i].y = (ok && col + 1 < W) ? p[1] : 0.f;
        lo[i].z = (ok && col + 2 < W) ? p[2] : 0.f;
        lo[i].w = (ok && col + 3 < W) ? p[3] : 0.f;
        hi[i].x = (ok && col + 4 < W) ? p[4] : 0.f;
        hi[i].y = (ok && col + 5 < W) ? p[5] : 0.f;
      }
    }
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const float d0 = lo[i].x, d1 = lo[i].y, d2 = lo[i].z, d3 = lo[i].w, d4 = hi[i].x, d5 = hi[i].y;
      const float a = fmaf(-4.f, d2, d4), b = fmaf(-4.f, d1, d3), c = d4 - d2, d = d3 - d1;
      float2* dst = (float2*)sm + ((r0 + 8 * i) * 2 + t) * 24 + ci * 3;
      dst[0] = make_float2(fmaf(4.f, d0 - d2, c), a + b);
      dst[1] = make_float2(a - b, fmaf(2.f, d, c));
      dst[2] = make_float2(fmaf(-2.f, d, c), fmaf(-4.f, d, d5 - d3));
    }
  }
  const int co = tid & 63, t = tid >> 6, tile = strip * 2 + t;
  float u[144];
  {
    float g[72];
    const float4* wp = (const float4*)w + co * 18;
#pragma unroll
    for (int i = 0; i < 18; ++i) {
      const float4 v = wp[i];
      g[4 * i] = v.x; g[4 * i + 1] = v.y; g[4 * i + 2] = v.z; g[4 * i + 3] = v.w;
    }
#pragma unroll
    for (int k = 0; k < 24; ++k) {
      const float g0 = g[3 * k], g1 = g[3 * k + 1], g2 = g[3 * k + 2];
      const float e = g0 + g2, f = fmaf(4.f, g2, g0);
      u[6 * k] = 0.25f * g0;
      u[6 * k + 1] = (e + g1) * (-1.f / 6.f);
      u[6 * k + 2] = (e - g1) * (-1.f / 6.f);
      u[6 * k + 3] = fmaf(2.f, g1, f) * (1.f / 24.f);
      u[6 * k + 4] = fmaf(-2.f, g1, f) * (1.f / 24.f);
      u[6 * k + 5] = g2;
    }
  }
  __syncthreads();

  float a0[6], a1[6], a2[6], s[4], q[4];
#pragma unroll
  for (int j = 0; j < 6; ++j) { a0[j] = 0.f; a1[j] = 0.f; a2[j] = 0.f; }
#pragma unroll
  for (int j = 0; j < 4; ++j) { s[j] = 0.f; q[j] = 0.f; }
  const float4* cur = sm + t * 12;
  float4 pre[3] = {cur[0], cur[1], cur[2]};
  row_step(u, a0, a2, a1, pre, cur, cur + 24);
  row_step(u, a1, a0, a2, pre, cur + 24, cur + 48);
  cur += 48;
  float4* dst = (float4*)y + (((long long)n * OH + h0) * T + tile) * 64 + co;
  const long long pitch = (long long)T * 64;
  int left = rows;
#pragma unroll 1
  for (; left >= 3; left -= 3) {
    row_step(u, a2, a1, a0, pre, cur, cur + 24);
    emit(a0, s, q, dst); dst += pitch;
    row_step(u, a0, a2, a1, pre, cur + 24, cur + 48);
    emit(a1, s, q, dst); dst += pitch;
    const float4* nxt = cur + (left > 3 ? 72 : 0);
    row_step(u, a1, a0, a2, pre, cur + 48, nxt);
    emit(a2, s, q, dst); dst += pitch;
    cur = nxt;
  }
  if (left > 0) {
    row_step(u, a2, a1, a0, pre, cur, cur + 24);
    emit(a0, s, q, dst); dst += pitch;
    if (left > 1) {
      row_step(u, a0, a2, a1, pre, cur + 24, cur);
      emit(a1, s, q, dst);
    }
  }
  float S = 0.f, Q = 0.f;
#pragma unroll
  for (int j = 0; j < 4; ++j)
    if (tile * 4 + j < OW) { S += s[j]; Q += q[j]; }
  ((float2*)part)[(((long long)n * chunks + chunk) * T + tile) * 64 + co] = make_float2(S, Q);
}

__global__ void finish_stats(const float* __restrict__ part, const float* __restrict__ bias,
                             const float* __restrict__ gamma, const float* __restrict__ beta,
                             float* __restrict__ coef, int P, int count, int cpg, float eps) {
  __shared__ double ms[64], vs[64];
  const int n = blockIdx.x, c = threadIdx.x;
  const float2* p = (const float2*)part + (long long)n * P * 64 + c;
  const double b = bias[c], ga = gamma[c], be = beta[c];
  double S = 0.0, Q = 0.0;
#pragma unroll 16
  for (int i = 0; i < P; ++i) { const float2 v = p[i * 64]; S += v.x; Q += v.y; }
  const double m = S / count;
  ms[c] = m + b;
  vs[c] = Q / count - m * m;
  __syncthreads();
  const int first = c / cpg * cpg;
  double mean = 0.0, var = 0.0;
  for (int i = 0; i < cpg; ++i) mean += ms[first + i];
  mean /= cpg;
  for (int i = 0; i < cpg; ++i) { const double d = ms[first + i] - mean; var += vs[first + i] + d * d; }
  var /= cpg;
  if (var < 0.0) var = 0.0;
  const double a = ga / sqrt(var + (double)eps);
  const double L = 1.4426950408889634;
  ((float4*)coef)[(long long)n * 64 + c] =
      make_float4((float)(2.0 * L * a), (float)(2.0 * L * (be + (b - mean) * a)),
                  (float)(L * (b + 2.0 / 3.0)), 0.f);
}

// With r = 1 / (exp(2z) + 1), hardswish(tanh(z)) = 2/3 - 5r/3 + 2r^2/3.
__device__ __forceinline__ void act2(float& y0, float& y1, const float4 k) {
  const float d0 = ex2_(fminf(fmaf(y0, k.x, k.y), 60.f)) + 1.f;
  const float d1 = ex2_(fminf(fmaf(y1, k.x, k.y), 60.f)) + 1.f;
  const float r = rcp_(d0 * d1), r0 = r * d1, r1 = r * d0;
  y0 = fmaf(r0, fmaf(r0, L2E * 2.f / 3.f, -L2E * 5.f / 3.f), fmaf(y0, L2E, k.z));
  y1 = fmaf(r1, fmaf(r1, L2E * 2.f / 3.f, -L2E * 5.f / 3.f), fmaf(y1, L2E, k.z));
}

__global__ void __launch_bounds__(128, 6)
tail_lse(const float* __restrict__ y, const float* __restrict__ coef, float* __restrict__ out,
         int OH, int OW, int T, int per) {
  const int b = gridDim.x - 1 - blockIdx.x;  // the last written is read first
  const int n = b / per, l = threadIdx.x & 7;
  const int total = OH * T;
  const int want = (b - n * per) * 16 + (threadIdx.x >> 3);
  const int idx = min(want, total - 1);
  const float4* src = (const float4*)y + ((long long)n * total + idx) * 64 + l;
  const float4* kp = (const float4*)coef + (long long)n * 64 + l;
  float v[8][4];
#pragma unroll
  for (int j = 0; j < 8; ++j) {
    const float4 a = __ldcs(src + 8 * j);
    v[j][0] = a.x; v[j][1] = a.y; v[j][2] = a.z; v[j][3] = a.w;
  }
#pragma unroll
  for (int j = 0; j < 8; ++j) {
    const float4 k = kp[8 * j];
    act2(v[j][0], v[j][1], k);
    act2(v[j][2], v[j][3], k);
  }
  float M = 0.f, S = 1.f;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float m = v[0][i];
#pragma unroll
    for (int j = 1; j < 8; ++j) m = fmaxf(m, v[j][i]);
#pragma unroll
    for (int o = 1; o < 8; o *= 2) m = fmaxf(m, __shfl_xor_sync(0xffffffffu, m, o));
    float s = ex2_(v[0][i] - m);
#pragma unroll
    for (int j = 1; j < 8; ++j) s += ex2_(v[j][i] - m);
#pragma unroll
    for (int o = 1; o < 8; o *= 2) s += __shfl_xor_sync(0xffffffffu, s, o);
    if (l == i) { M = m; S = s; }
  }
  const int h = idx / T, col = (idx - h * T) * 4 + l;
  if (want < total && l < 4 && col < OW)
    out[((long long)n * OH + h) * OW + col] = (M + __log2f(S)) * 0.6931471805599453f;
}

// For other channel counts and kernel sizes.
__global__ void tail_any(const float* __restrict__ y, const float* __restrict__ z,
                         float* __restrict__ out, int N, int C, int P) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= (long long)N * P) return;
  long long at = i / P * C * P + i % P;
  float m = -3.402823466e38f, s = 0.f;
  for (int c = 0; c < C; ++c, at += P) {
    const float t = tanhf(z[at]);
    const float v = y[at] + t * (t + 3.f) * (1.f / 6.f);
    const float m2 = fmaxf(m, v);
    s = s * expf(m - m2) + expf(v - m2);
    m = m2;
  }
  out[i] = m + logf(s);
}
"""
lib = cuda.compile(SOURCE)


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, groups, eps=1e-5):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.group_norm = nn.GroupNorm(groups, out_channels, eps=eps)

    def forward(self, x):
        assert x.dtype == torch.float32 and x.dim() == 4
        assert x.shape[1] == self.conv.in_channels
        x = x.contiguous()
        w = self.conv.weight.contiguous()
        gn = self.group_norm

        if tuple(w.shape) != (64, 8, 3, 3):
            y = self.conv(x).contiguous()
            z = gn(y).contiguous()
            N, C, OH, OW = y.shape
            out = x.new_empty((N, 1, OH, OW))
            lib.tail_any[(N * OH * OW + 255) // 256, 256](y, z, out, N, C, OH * OW)
            return out

        if w.data_ptr() % 16:
            w = w.clone()
        N, _, H, W = x.shape
        assert N > 0 and H >= 3 and W >= 3
        OH, OW = H - 2, W - 2
        strips = (OW + 7) // 8
        chunks = (OH + 125) // 126
        T = 2 * strips
        vec = int(W % 4 == 0 and x.data_ptr() % 16 == 0)

        y = x.new_empty((N, OH, T, 64, 4))
        part = x.new_empty((N, chunks * T, 64, 2))
        lib.conv_wino[N * chunks * strips, 128](x, w, y, part, H, W, strips, chunks, vec)

        coef = x.new_empty((N, 64, 4))
        lib.finish_stats[N, 64](
            part, self.conv.bias, gn.weight, gn.bias, coef,
            chunks * T, OH * OW, 64 // gn.num_groups, float(gn.eps),
        )

        out = x.new_empty((N, 1, OH, OW))
        per = (OH * T + 15) // 16
        lib.tail_lse[N * per, 128](y, coef, out, OH, OW, T, per)
        return out
