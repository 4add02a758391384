import torch
import torch.nn as nn

from harness_min import cuda

SOURCE = r"""
#define L2E 1.4426950408889634f
#define FULL 0xffffffffu
#define TR 9
#define PL ((TR + 2) * 128 + 8)

__device__ __forceinline__ float ex2_(float x) {
  float r; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x)); return r;
}
__device__ __forceinline__ float lg2_(float x) {
  float r; asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x)); return r;
}
__device__ __forceinline__ float rcp_(float x) {
  float r; asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x)); return r;
}

// Each of a and b becomes a high part plus a remainder. a is in the low 16 bits.
__device__ __forceinline__ void split2(float a, float b, unsigned& hi, unsigned& lo) {
  float ha, hb;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(hi) : "f"(b), "f"(a));
  asm("{\n .reg .b16 lw, hw;\n mov.b32 {lw, hw}, %2;\n cvt.f32.f16 %0, lw;\n cvt.f32.f16 %1, hw;\n}"
      : "=f"(ha), "=f"(hb) : "r"(hi));
  const float ra = a - ha, rb = b - hb;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(lo) : "f"(rb), "f"(ra));
}

// A power of two that brings m to [2^14, 2^15), and its inverse.
__device__ __forceinline__ void pick_scale(float m, float& sc, float& inv) {
  const int e = min(max((__float_as_int(m) >> 23) & 255, 40), 254);
  sc = __int_as_float((268 - e) << 23);
  inv = __int_as_float((e - 14) << 23);
}

__device__ __forceinline__ void mma16(float (&c)[4], const uint4& a, unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
               "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}
__device__ __forceinline__ void mma8(float (&c)[4], const uint4& a, unsigned b0) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
               "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a.x), "r"(a.y), "r"(b0));
}
__device__ __forceinline__ void ldm4(uint4& r, unsigned at) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "r"(at) : "memory");
}

// 4 blocks of 32 threads: the weights as A fragments.
__global__ void prep_weights(const float* __restrict__ w, float* __restrict__ frag,
                             float* __restrict__ winv) {
  const int mt = blockIdx.x, lane = threadIdx.x, g = lane >> 2, t = lane & 3;
  float v[2][18];
#pragma unroll
  for (int r = 0; r < 2; ++r) {
#pragma unroll
    for (int k = 0; k < 18; ++k) v[r][k] = w[(mt * 16 + r * 8 + g) * 72 + t * 18 + k];
  }
  unsigned h[2][9], l[2][9];
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    float m = 0.f;
#pragma unroll
    for (int k = 0; k < 18; ++k) m = fmaxf(m, fabsf(v[r][k]));
    m = fmaxf(m, __shfl_xor_sync(FULL, m, 1));
    m = fmaxf(m, __shfl_xor_sync(FULL, m, 2));
    float sc, inv;
    pick_scale(m, sc, inv);
    if (t == 0) winv[mt * 16 + r * 8 + g] = inv;
#pragma unroll
    for (int k = 0; k < 9; ++k) split2(v[r][k] * sc, v[r][9 + k] * sc, h[r][k], l[r][k]);
  }
  uint4* dst = (uint4*)frag + mt * 9 * 32 + lane;
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    dst[j * 32] = make_uint4(h[0][2 * j], h[1][2 * j], h[0][2 * j + 1], h[1][2 * j + 1]);
    dst[(4 + j) * 32] = make_uint4(l[0][2 * j], l[1][2 * j], l[0][2 * j + 1], l[1][2 * j + 1]);
  }
  dst[8 * 32] = make_uint4(h[0][8], h[1][8], l[0][8], l[1][8]);
}

// Stages 11 x 128 pixels as [high or low][row][column][8 channels]. Returns the inverse scale.
__device__ __forceinline__ float stage(const float* __restrict__ x, uint4* sm, float* red,
                                       int n, int h0, int w0, int H, int W, int strips, int chunks) {
  const int tid = threadIdx.x, HW = H * W;
  const float* src = x + (long long)n * 8 * HW + min(w0 + tid, W - 1);
  float v[TR + 2][8];
#pragma unroll
  for (int r = 0; r < TR + 2; ++r) {
    const int o = min(h0 + r, H - 1) * W;
#pragma unroll
    for (int c = 0; c < 8; ++c) v[r][c] = src[o + c * HW];
  }
  float m = 0.f;
#pragma unroll
  for (int r = 0; r < TR + 2; ++r) {
    float mr = fabsf(v[r][0]);
#pragma unroll
    for (int c = 1; c < 8; ++c) mr = fmaxf(mr, fabsf(v[r][c]));
    m = fmaxf(m, mr);
  }
#pragma unroll
  for (int o = 1; o < 32; o *= 2) m = fmaxf(m, __shfl_xor_sync(FULL, m, o));
  if ((tid & 31) == 0) red[tid >> 5] = m;
  if (tid < 16) sm[(tid >> 3) * PL + (TR + 2) * 128 + (tid & 7)] = make_uint4(0u, 0u, 0u, 0u);
  __syncthreads();

  // Bring a tile of the next wave into L2.
  const unsigned nb = blockIdx.x + 264u;
  if (nb < gridDim.x) {
    const int s2 = nb % strips, c2 = (nb / strips) % chunks, n2 = nb / (strips * chunks);
    const float* p = x + ((long long)n2 * 8 + ((tid >> 2) & 7)) * HW
                     + min(s2 * 126 + (tid & 3) * 32, W - 1);
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const int r = (tid >> 5) + 4 * i;
      if (r < TR + 2) {
        const float* pp = p + min(c2 * TR + r, H - 1) * W;
        asm volatile("prefetch.global.L2 [%0];" :: "l"(pp));
      }
    }
  }

  m = fmaxf(fmaxf(red[0], red[1]), fmaxf(red[2], red[3]));
  float sc, inv;
  pick_scale(m, sc, inv);
#pragma unroll
  for (int r = 0; r < TR + 2; ++r) {
    uint4 h, l;
    split2(v[r][0] * sc, v[r][1] * sc, h.x, l.x);
    split2(v[r][2] * sc, v[r][3] * sc, h.y, l.y);
    split2(v[r][4] * sc, v[r][5] * sc, h.z, l.z);
    split2(v[r][6] * sc, v[r][7] * sc, h.w, l.w);
    sm[r * 128 + tid] = h;
    sm[PL + r * 128 + tid] = l;
  }
  return inv;
}

__device__ __forceinline__ void setup(const float* frag, uint4* sm, uint4 (&A)[4][9], unsigned (&at)[5]) {
  const int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
  const uint4* p = (const uint4*)frag + lane;
#pragma unroll
  for (int j = 0; j < 9; ++j) {
#pragma unroll
    for (int m = 0; m < 4; ++m) A[m][j] = p[(m * 9 + j) * 32];
  }
  const unsigned base = (unsigned)__cvta_generic_to_shared(sm);
#pragma unroll
  for (int j = 0; j < 5; ++j) {
    const int tap = j < 4 ? 2 * j + ((lane >> 3) & 1) : 8;
    at[j] = base + 16 * ((lane >> 4) * PL + (tap / 3) * 128 + tap % 3 + (lane & 7) + warp * 8);
  }
}

// 64 channels of 8 pixels. Step k is row k / 4 and columns (k % 4) * 32 + warp * 8 onwards.
__device__ __forceinline__ void conv8(float (&c)[4][4], const uint4 (&A)[4][9],
                                      const unsigned (&at)[5], int k) {
  uint4 b[5];
#pragma unroll
  for (int j = 0; j < 5; ++j) ldm4(b[j], at[j] + k * 512);
#pragma unroll
  for (int m = 0; m < 4; ++m) { c[m][0] = 0.f; c[m][1] = 0.f; c[m][2] = 0.f; c[m][3] = 0.f; }
#pragma unroll
  for (int j = 0; j < 4; ++j) {
#pragma unroll
    for (int m = 0; m < 4; ++m) mma16(c[m], A[m][j], b[j].z, b[j].w);
#pragma unroll
    for (int m = 0; m < 4; ++m) mma16(c[m], A[m][4 + j], b[j].x, b[j].y);
  }
#pragma unroll
  for (int m = 0; m < 4; ++m) mma8(c[m], A[m][8], b[4].z);
#pragma unroll
  for (int j = 0; j < 4; ++j) {
#pragma unroll
    for (int m = 0; m < 4; ++m) mma16(c[m], A[m][j], b[j].x, b[j].y);
  }
#pragma unroll
  for (int m = 0; m < 4; ++m) mma16(c[m], A[m][8], b[4].x, b[4].y);
}

__device__ __forceinline__ void add_stats(const float (&c)[4][4], float (&s)[8], float (&q)[8],
                                          int k, int room) {
  const int col = (k & 3) * 32;
  const bool ok0 = col < room, ok1 = col + 1 < room;
#pragma unroll
  for (int j = 0; j < 8; ++j) {
    const float a = c[j >> 1][(j & 1) * 2], b = c[j >> 1][(j & 1) * 2 + 1];
    if (ok0) { s[j] += a; q[j] = fmaf(a, a, q[j]); }
    if (ok1) { s[j] += b; q[j] = fmaf(b, b, q[j]); }
  }
}

__global__ void __launch_bounds__(128, 2)
conv_stats(const float* __restrict__ x, const float* frag, const float* __restrict__ winv,
           float* __restrict__ part, int H, int W, int strips, int chunks) {
  __shared__ uint4 sm[2 * PL];
  __shared__ float2 sums[4][64];
  __shared__ float red[4];
  const int tid = threadIdx.x, lane = tid & 31, warp = tid >> 5;
  const int w0 = (blockIdx.x % strips) * 126;
  const int h0 = ((blockIdx.x / strips) % chunks) * TR;
  const int n = blockIdx.x / (strips * chunks);
  const float wi = winv[tid & 63];
  const float inv = stage(x, sm, red, n, h0, w0, H, W, strips, chunks) * wi;
  uint4 A[4][9];
  unsigned at[5];
  setup(frag, sm, A, at);
  __syncthreads();

  const int steps = min(TR, H - 2 - h0) * 4;
  const int room = min(126, W - 2 - w0) - warp * 8 - (lane & 3) * 2;
  float s[8], q[8], a[4][4], b[4][4];
#pragma unroll
  for (int j = 0; j < 8; ++j) { s[j] = 0.f; q[j] = 0.f; }
  conv8(a, A, at, 0);
  int k = 0;
#pragma unroll 1
  for (; k + 2 < steps; k += 2) {
    conv8(b, A, at, k + 1);
    add_stats(a, s, q, k, room);
    conv8(a, A, at, k + 2);
    add_stats(b, s, q, k + 1, room);
  }
  conv8(b, A, at, k + 1);
  add_stats(a, s, q, k, room);
  add_stats(b, s, q, k + 1, room);

#pragma unroll
  for (int j = 0; j < 8; ++j) {
    s[j] += __shfl_xor_sync(FULL, s[j], 1);
    q[j] += __shfl_xor_sync(FULL, q[j], 1);
    s[j] += __shfl_xor_sync(FULL, s[j], 2);
    q[j] += __shfl_xor_sync(FULL, q[j], 2);
    if ((lane & 3) == 0) sums[warp][j * 8 + (lane >> 2)] = make_float2(s[j], q[j]);
  }
  __syncthreads();
  if (tid < 64) {
    const float2 p0 = sums[0][tid], p1 = sums[1][tid], p2 = sums[2][tid], p3 = sums[3][tid];
    const float S = (p0.x + p1.x) + (p2.x + p3.x), Q = (p0.y + p1.y) + (p2.y + p3.y);
    ((float2*)part)[(long long)blockIdx.x * 64 + tid] = make_float2(S * inv, (Q * inv) * inv);
  }
}

__global__ void finish_stats(const float* __restrict__ part, const float* __restrict__ bias,
                             const float* __restrict__ gamma, const float* __restrict__ beta,
                             float* __restrict__ coef, int P, int count, int cpg, float eps) {
  __shared__ double ms[64], vs[64];
  const int n = blockIdx.x, c = threadIdx.x;
  const float2* p = (const float2*)part + (long long)n * P * 64 + c;
  const double b = bias[c], ga = gamma[c], be = beta[c];
  double S = 0.0, Q = 0.0;
  for (int i0 = 0; i0 < P; i0 += 16) {
    float2 v[16];
#pragma unroll
    for (int i = 0; i < 16; ++i) v[i] = p[min(i0 + i, P - 1) * 64];
#pragma unroll
    for (int i = 0; i < 16; ++i)
      if (i0 + i < P) { S += v[i].x; Q += v[i].y; }
  }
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
  y0 = fmaf(r0, fmaf(r0, L2E * 2.f / 3.f, -L2E * 5.f / 3.f), fmaf(y0, k.w, k.z));
  y1 = fmaf(r1, fmaf(r1, L2E * 2.f / 3.f, -L2E * 5.f / 3.f), fmaf(y1, k.w, k.z));
}

__device__ __forceinline__ void finish8(float (&c)[4][4], const float4* kp, float* dst,
                                        int k, int OW, int room, bool odd) {
#pragma unroll
  for (int m = 0; m < 4; ++m) {
    act2(c[m][0], c[m][1], kp[m * 16]);
    act2(c[m][2], c[m][3], kp[m * 16 + 8]);
  }
  float mx[2], s[2];
#pragma unroll
  for (int i = 0; i < 2; ++i)
    mx[i] = fmaxf(fmaxf(fmaxf(c[0][i], c[0][i + 2]), fmaxf(c[1][i], c[1][i + 2])),
                  fmaxf(fmaxf(c[2][i], c[2][i + 2]), fmaxf(c[3][i], c[3][i + 2])));
#pragma unroll
  for (int o = 4; o < 32; o *= 2) {
    mx[0] = fmaxf(mx[0], __shfl_xor_sync(FULL, mx[0], o));
    mx[1] = fmaxf(mx[1], __shfl_xor_sync(FULL, mx[1], o));
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    s[i] = ex2_(c[0][i] - mx[i]) + ex2_(c[0][i + 2] - mx[i]);
#pragma unroll
    for (int m = 1; m < 4; ++m) s[i] += ex2_(c[m][i] - mx[i]) + ex2_(c[m][i + 2] - mx[i]);
  }
  float S = odd ? s[1] : s[0];
  const float other = odd ? s[0] : s[1];
  S += __shfl_xor_sync(FULL, other, 4);
  S += __shfl_xor_sync(FULL, S, 8);
  S += __shfl_xor_sync(FULL, S, 16);
  const float res = ((odd ? mx[1] : mx[0]) + lg2_(S)) * 0.6931471805599453f;
  const int col = (k & 3) * 32;
  float* p = dst + ((k >> 2) * OW + col);
  // A predicated store, so that the loop stays one basic block.
  asm volatile("{\n .reg .pred pw;\n setp.lt.s32 pw, %2, %3;\n @pw st.global.f32 [%0], %1;\n}"
               :: "l"(p), "f"(res), "r"(col), "r"(room) : "memory");
}

__global__ void __launch_bounds__(128, 2)
conv_lse(const float* __restrict__ x, const float* frag, const float* __restrict__ winv,
         const float* __restrict__ coef, float* out, int H, int W, int strips, int chunks) {
  __shared__ uint4 sm[2 * PL];
  __shared__ float4 ks[64];
  __shared__ float red[4];
  const int tid = threadIdx.x, lane = tid & 31, warp = tid >> 5;
  const int w0 = (blockIdx.x % strips) * 126;
  const int h0 = ((blockIdx.x / strips) % chunks) * TR;
  const int n = blockIdx.x / (strips * chunks);
  const int OH = H - 2, OW = W - 2;
  const float wi = winv[tid & 63];
  const float4 kc = ((const float4*)coef)[(long long)n * 64 + (tid & 63)];
  const float inv = stage(x, sm, red, n, h0, w0, H, W, strips, chunks) * wi;
  if (tid < 64) ks[tid] = make_float4(kc.x * inv, kc.y, kc.z, L2E * inv);
  uint4 A[4][9];
  unsigned at[5];
  setup(frag, sm, A, at);
  __syncthreads();

  const int steps = min(TR, OH - h0) * 4;
  const bool odd = (lane & 4) != 0;
  const int mine = warp * 8 + (lane & 3) * 2 + (odd ? 1 : 0);
  const int room = lane < 8 ? min(126, OW - w0) - mine : 0;
  float* dst = out + ((long long)n * OH + h0) * OW + w0 + mine;
  const float4* kp = ks + (lane >> 2);
  float a[4][4], b[4][4];
  conv8(a, A, at, 0);
  int k = 0;
#pragma unroll 1
  for (; k + 2 < steps; k += 2) {
    conv8(b, A, at, k + 1);
    finish8(a, kp, dst, k, OW, room, odd);
    conv8(a, A, at, k + 2);
    finish8(b, kp, dst, k + 1, OW, room, odd);
  }
  conv8(b, A, at, k + 1);
  finish8(a, kp, dst, k, OW, room, odd);
  finish8(b, kp, dst, k + 1, OW, room, odd);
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

        N, _, H, W = x.shape
        assert N > 0 and H >= 3 and W >= 3 and 8 * H * W < 2 ** 31
        OH, OW = H - 2, W - 2
        strips = (OW + 125) // 126
        chunks = (OH + 8) // 9
        P = strips * chunks

        frag = x.new_empty((4 * 9 * 32 * 4,))
        winv = x.new_empty((64,))
        part = x.new_empty((N, P, 64, 2))
        lib.prep_weights[4, 32](w, frag, winv)
        lib.conv_stats[N * P, 128](x, frag, winv, part, H, W, strips, chunks)

        coef = x.new_empty((N, 64, 4))
        lib.finish_stats[N, 64](
            part, self.conv.bias, gn.weight, gn.bias, coef,
            P, OH * OW, 64 // gn.num_groups, float(gn.eps),
        )

        out = x.new_empty((N, 1, OH, OW))
        lib.conv_lse[N * P, 128](x, frag, winv, coef, out, H, W, strips, chunks)
        return out
