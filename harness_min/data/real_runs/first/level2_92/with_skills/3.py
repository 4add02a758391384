import torch
import torch.nn as nn

from harness_min import cuda

SOURCE = r"""
#define L2E 1.4426950408889634f
#define FULL 0xffffffffu
#define TR 9
#define PL ((TR + 2) * 128 + 8)
#define LROWS 32
#define DEPTH 4
#define NF 848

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

// The same in bf16, which needs no scale.
__device__ __forceinline__ void split2b(float a, float b, unsigned& hi, unsigned& lo) {
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(hi) : "f"(b), "f"(a));
  const float ra = a - __uint_as_float(hi << 16), rb = b - __uint_as_float(hi & 0xffff0000u);
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(lo) : "f"(rb), "f"(ra));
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
__device__ __forceinline__ void mmab(float (&c)[4], const uint4& a, const uint2& b) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
               "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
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

// 4 blocks of 32 threads: the weights as A fragments, and transposed as [72][64].
__global__ void prep_weights(const float* __restrict__ w, float* __restrict__ frag,
                             float* __restrict__ winv, float* __restrict__ wt) {
  const int mt = blockIdx.x, lane = threadIdx.x, g = lane >> 2, t = lane & 3;
  float v[2][18];
#pragma unroll
  for (int r = 0; r < 2; ++r) {
#pragma unroll
    for (int k = 0; k < 18; ++k) v[r][k] = w[(mt * 16 + r * 8 + g) * 72 + t * 18 + k];
  }
#pragma unroll
  for (int r = 0; r < 2; ++r) {
#pragma unroll
    for (int k = 0; k < 18; ++k) wt[(t * 18 + k) * 64 + mt * 16 + r * 8 + g] = v[r][k];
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

// ---------------------------------------------------------------- statistics

// One row of 16 pixels. ah, al: shifted by 1 (rows 0-7) and by 2 (rows 8-15). bh, bl: not shifted.
struct RowFrag { uint4 ah, al; uint2 bh, bl; };

__device__ __forceinline__ void load6(float (&v)[6], const float* __restrict__ plane,
                                      int r, int col, int H, int W, const bool vec) {
  const int o = min(max(r, 0), H - 1) * W;
  if (vec) {
    const float4 a = __ldg((const float4*)(plane + (o + (col < W ? col : 0))));
    const float2 b = __ldg((const float2*)(plane + (o + (col + 4 < W ? col + 4 : W - 2))));
    v[0] = a.x; v[1] = a.y; v[2] = a.z; v[3] = a.w; v[4] = b.x; v[5] = b.y;
  } else {
#pragma unroll
    for (int j = 0; j < 6; ++j) v[j] = __ldg(plane + (o + min(col + j, W - 1)));
  }
}

// A warp walks down 16 columns. A pair of rows belongs to the block that owns the later one.
__device__ __forceinline__ void lag_walk(const float* __restrict__ plane, float* dst,
                                         int h0, int col, int H, int W, const bool vec) {
  const int lane = threadIdx.x & 31, t = lane & 3;
  // A centre for this sample and channel, the same in every warp: a mean of four medians.
  const int gap = H * W / 13;
  const float m0 = __ldg(plane + gap * (3 * t + 1));
  const float m1 = __ldg(plane + gap * (3 * t + 2));
  const float m2 = __ldg(plane + gap * (3 * t + 3));
  float v[DEPTH][6];
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) load6(v[i], plane, h0 - 2 + i, col, H, W, vec);
  float mu = fmaxf(fminf(m0, m1), fminf(fmaxf(m0, m1), m2));
  mu += __shfl_xor_sync(FULL, mu, 1);
  mu += __shfl_xor_sync(FULL, mu, 2);
  mu = __fmul_rn(mu, 0.25f);

  float c[8][4];
#pragma unroll
  for (int j = 0; j < 8; ++j) { c[j][0] = 0.f; c[j][1] = 0.f; c[j][2] = 0.f; c[j][3] = 0.f; }
  float total = 0.f;
  RowFrag p1, p2;
  p1.ah = make_uint4(0u, 0u, 0u, 0u);
  p1.al = p1.ah;
  p1.bh = make_uint2(0u, 0u);
  p1.bl = p1.bh;
  p2 = p1;

#pragma unroll
  for (int i = 0; i < LROWS + 2; ++i) {
    const int r = h0 - 2 + i;
    const bool rowok = (unsigned)r < (unsigned)H;
    float u[6];
#pragma unroll
    for (int j = 0; j < 6; ++j) {
      const bool ok = rowok & (col + (vec ? (j & 4) : j) < W);
      const float d = v[i % DEPTH][j] - mu;
      u[j] = ok ? d : 0.f;
    }
    if (i + DEPTH < LROWS + 2) load6(v[i % DEPTH], plane, r + DEPTH, col, H, W, vec);
    unsigned ha, hb, hc, la, lb, lc;
    split2b(u[0], u[1], ha, la);
    split2b(u[2], u[3], hb, lb);
    split2b(u[4], u[5], hc, lc);
    RowFrag p0;
    p0.ah = make_uint4(__byte_perm(ha, hb, 0x5432), hb, __byte_perm(hb, hc, 0x5432), hc);
    p0.al = make_uint4(__byte_perm(la, lb, 0x5432), lb, __byte_perm(lb, lc, 0x5432), lc);
    p0.bh = make_uint2(ha, hb);
    p0.bl = make_uint2(la, lb);
    if (i >= 2) {
      total += (u[0] + u[1]) + (u[2] + u[3]);
      const uint4 both = make_uint4(ha, la, hb, lb);
      mmab(c[0], p2.al, p0.bh);
      mmab(c[1], p1.al, p0.bh);
      mmab(c[2], p0.al, p0.bh);
      mmab(c[3], p0.al, p1.bh);
      mmab(c[4], p0.al, p2.bh);
      mmab(c[5], both, p0.bl);
      mmab(c[6], both, p1.bl);
      mmab(c[7], both, p2.bl);
      mmab(c[0], p2.ah, p0.bl);
      mmab(c[1], p1.ah, p0.bl);
      mmab(c[2], p0.ah, p0.bl);
      mmab(c[3], p0.ah, p1.bl);
      mmab(c[4], p0.ah, p2.bl);
      mmab(c[5], both, p0.bh);
      mmab(c[6], both, p1.bh);
      mmab(c[7], both, p2.bh);
      mmab(c[0], p2.ah, p0.bh);
      mmab(c[1], p1.ah, p0.bh);
      mmab(c[2], p0.ah, p0.bh);
      mmab(c[3], p0.ah, p1.bh);
      mmab(c[4], p0.ah, p2.bh);
    }
    p2 = p1;
    p1 = p0;
  }

  float2* d2 = (float2*)dst + lane;
#pragma unroll
  for (int j = 0; j < 5; ++j) {
    d2[(2 * j) * 32] = make_float2(c[j][0], c[j][1]);
    d2[(2 * j + 1) * 32] = make_float2(c[j][2], c[j][3]);
  }
#pragma unroll
  for (int j = 5; j < 8; ++j) d2[(5 + j) * 32] = make_float2(c[j][0] + c[j][2], c[j][1] + c[j][3]);
  total += __shfl_xor_sync(FULL, total, 1);
  total += __shfl_xor_sync(FULL, total, 2);
  if (t == 0) {
    dst[832 + (lane >> 2)] = total;
    dst[840 + (lane >> 2)] = mu;
  }
}

// part[e][a][b] = sum of x[a, r + dy, s + dx] * x[b, r, s], for centred and zero-padded x.
// e < 10: dy = e / 2 - 2, dx = e % 2 + 1. e >= 10: dy = e - 10, dx = 0. Then 8 sums and 8 centres.
__global__ void __launch_bounds__(256, 2)
lag_sums(const float* __restrict__ x, float* __restrict__ part, int H, int W, int strips, int chunks) {
  __shared__ float2 buf2[8 * NF / 2];
  float* buf = (float*)buf2;
  const int tid = threadIdx.x, lane = tid & 31, warp = tid >> 5;
  const int col = (blockIdx.x % strips) * 128 + warp * 16 + (lane & 3) * 4;
  const int h0 = ((blockIdx.x / strips) % chunks) * LROWS;
  const int n = blockIdx.x / (strips * chunks);
  const float* plane = x + ((long long)n * 8 + (lane >> 2)) * (H * W);
  if ((W & 3) == 0 && ((unsigned long long)x & 15ull) == 0ull) {
    lag_walk(plane, buf + warp * NF, h0, col, H, W, true);
  } else {
    lag_walk(plane, buf + warp * NF, h0, col, H, W, false);
  }
  __syncthreads();
  for (int f = tid; f < NF; f += 256) {
    const float s = ((buf[f] + buf[NF + f]) + (buf[2 * NF + f] + buf[3 * NF + f]))
                  + ((buf[4 * NF + f] + buf[5 * NF + f]) + (buf[6 * NF + f] + buf[7 * NF + f]));
    part[(long long)blockIdx.x * NF + f] = f < 840 ? s : buf[f];
  }
}

__device__ __forceinline__ float dot8(const float (&w)[8], const float4& a, const float4& b, float s) {
  s = fmaf(w[0], a.x, s); s = fmaf(w[1], a.y, s); s = fmaf(w[2], a.z, s); s = fmaf(w[3], a.w, s);
  s = fmaf(w[4], b.x, s); s = fmaf(w[5], b.y, s); s = fmaf(w[6], b.z, s); s = fmaf(w[7], b.w, s);
  return s;
}

// One block for each sample: the sums of the full convolution, less those of its outer ring.
__global__ void __launch_bounds__(512, 1)
finish_stats(const float* __restrict__ x, const float* __restrict__ part, const float* wt,
             const float* __restrict__ bias, const float* __restrict__ gamma,
             const float* __restrict__ beta, float* __restrict__ coef,
             int H, int W, int P, int cpg, float eps) {
  __shared__ float4 edge[4 * 136 * 4];
  __shared__ float4 lag4[NF / 4];
  __shared__ float red[3][8][64];
  __shared__ double ms[64], vs[64];
  float* lag = (float*)lag4;
  const int n = blockIdx.x, tid = threadIdx.x, c = tid & 63, a = tid >> 6;
  const float* pn = part + (long long)n * P * NF;
  const float bias_c = bias[c], gamma_c = gamma[c], beta_c = beta[c];

  // Sides: top, bottom, left, right. Line 0 is the outermost.
  const int side = tid >> 7, seg = a & 1;
  const bool flat = side < 2, last = (side & 1) != 0;
  const int len = flat ? W : H, across = flat ? H : W;
  const int lo = flat ? -2 : 0, hi = flat ? W : H - 2;
  const int line = (tid >> 3) & 1, ci = tid & 7;
  const int fixed = last ? across - 1 - line : line;
  const int stride = flat ? 1 : W;
  const float* src = x + ((long long)n * 8 + ci) * (H * W) + (flat ? fixed * W : fixed);
  const float mu = pn[840 + ci];

  {
    const int f1 = min(tid + 512, 839);
    double s0 = 0.0, s1 = 0.0;
#pragma unroll 4
    for (int p = 0; p < P; ++p) {
      s0 += (double)pn[(long long)p * NF + tid];
      s1 += (double)pn[(long long)p * NF + f1];
    }
    lag[tid] = (float)s0;
    if (tid + 512 < 840) lag[tid + 512] = (float)s1;
    if (tid < 8) lag[840 + tid] = mu;
  }

  float ringS = 0.f, ringQ = 0.f;
  {
    float wf[3][8], wm[3][8];
    const int outer = last ? 0 : 2;
#pragma unroll
    for (int k = 0; k < 3; ++k) {
      const int tf = flat ? outer * 3 + k : k * 3 + outer;
      const int tm = flat ? 3 + k : k * 3 + 1;
#pragma unroll
      for (int b = 0; b < 8; ++b) {
        wf[k][b] = wt[(b * 9 + tf) * 64 + c];
        wm[k][b] = wt[(b * 9 + tm) * 64 + c];
      }
    }
    const int span = max(W + 2, H - 2);
#pragma unroll 1
    for (int base = 0; base < span; base += 132) {
      const int first = lo + base + ((tid & 127) >> 4);
      float v[17];
#pragma unroll
      for (int i = 0; i < 17; ++i) v[i] = src[min(max(first + 8 * i, 0), len - 1) * stride];
      float* put = (float*)edge + side * (136 * 16) + (tid & 127);
#pragma unroll
      for (int i = 0; i < 17; ++i)
        put[128 * i] = (unsigned)(first + 8 * i) < (unsigned)len ? v[i] - mu : 0.f;
      __syncthreads();

      const float4* e = edge + (side * 136 + seg * 66) * 4;
      const int stop = hi - (lo + base + seg * 66) + 2;
      float o1 = 0.f, o2 = 0.f, i1 = 0.f, i2 = 0.f, s = 0.f, q = 0.f;
#pragma unroll 4
      for (int j = 0; j < 68; ++j) {
        const float4 xa = e[j * 4], xb = e[j * 4 + 1], ya = e[j * 4 + 2], yb = e[j * 4 + 3];
        const float yo = dot8(wf[2], xa, xb, o2);
        o2 = dot8(wf[1], xa, xb, o1);
        o1 = dot8(wf[0], xa, xb, 0.f);
        const float yi = dot8(wf[2], ya, yb, dot8(wm[2], xa, xb, i2));
        i2 = dot8(wf[1], ya, yb, dot8(wm[1], xa, xb, i1));
        i1 = dot8(wf[0], ya, yb, dot8(wm[0], xa, xb, 0.f));
        const bool ok = (j >= 2) & (j < stop);
        const float s2 = s + (yo + yi), q2 = fmaf(yo, yo, fmaf(yi, yi, q));
        s = ok ? s2 : s;
        q = ok ? q2 : q;
      }
      ringS += s;
      ringQ += q;
      __syncthreads();
    }
  }

  // This thread's share of the quadratic form: input channel a against all eight.
  {
    float wa[9], wb[9][8];
    float wsum = 0.f;
#pragma unroll
    for (int k = 0; k < 9; ++k) {
      wa[k] = wt[(a * 9 + k) * 64 + c];
#pragma unroll
      for (int b = 0; b < 8; ++b) wb[k][b] = wt[(b * 9 + k) * 64 + c];
    }
#pragma unroll
    for (int k = 0; k < 9; ++k) wsum += wa[k];
    float same = 0.f, cross = 0.f;
#pragma unroll
    for (int e = 0; e < 13; ++e) {
      const int dy = e < 10 ? e / 2 - 2 : e - 10;
      const int dx = e < 10 ? e % 2 + 1 : 0;
      const float4 ra = lag4[e * 16 + a * 2], rb = lag4[e * 16 + a * 2 + 1];
      float acc = 0.f;
#pragma unroll
      for (int k = 0; k < 9; ++k) {
        const int ky = k / 3 + dy, kx = k % 3 + dx;
        const bool inside = ky >= 0 && ky < 3 && kx < 3;
        const int k2 = inside ? ky * 3 + kx : 0;
        if (inside) acc = fmaf(wa[k2], dot8(wb[k], ra, rb, 0.f), acc);
      }
      if (e == 10) same = acc; else cross += acc;
    }
    red[0][a][c] = wsum * lag[832 + a] - ringS;
    red[1][a][c] = fmaf(2.f, cross, same) - ringQ;
    red[2][a][c] = wsum * lag[840 + a];
  }
  __syncthreads();

  const double b = bias_c;
  if (tid < 64) {
    double S = 0.0, Q = 0.0, shift = 0.0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      S += (double)red[0][i][c];
      Q += (double)red[1][i][c];
      shift += (double)red[2][i][c];
    }
    const double per = 1.0 / ((double)(H - 2) * (double)(W - 2));
    const double m = S * per;
    ms[c] = m + shift + b;
    vs[c] = Q * per - m * m;
  }
  __syncthreads();
  if (tid < 64) {
    const int first = c / cpg * cpg;
    double mean = 0.0, var = 0.0;
    for (int i = 0; i < cpg; ++i) mean += ms[first + i];
    mean /= cpg;
    for (int i = 0; i < cpg; ++i) { const double d = ms[first + i] - mean; var += vs[first + i] + d * d; }
    var /= cpg;
    if (var < 0.0) var = 0.0;
    const double g = (double)gamma_c / sqrt(var + (double)eps);
    const double L = 1.4426950408889634;
    ((float4*)coef)[(long long)n * 64 + c] =
        make_float4((float)(2.0 * L * g), (float)(2.0 * L * ((double)beta_c + (b - mean) * g)),
                    (float)(L * (b + 2.0 / 3.0)), 0.f);
  }
}

// ---------------------------------------------------------------- convolution and tail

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

// For other channel counts and kernel sizes, and for tiny images.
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
        N, _, H, W = x.shape

        if tuple(w.shape) != (64, 8, 3, 3) or (H - 2) * (W - 2) < 16:
            y = self.conv(x).contiguous()
            z = gn(y).contiguous()
            N, C, OH, OW = y.shape
            out = x.new_empty((N, 1, OH, OW))
            lib.tail_any[(N * OH * OW + 255) // 256, 256](y, z, out, N, C, OH * OW)
            return out

        assert N > 0 and H >= 3 and W >= 3 and 8 * H * W < 2 ** 31
        OH, OW = H - 2, W - 2

        lag_strips = (W + 127) // 128
        lag_chunks = (H + 31) // 32
        P = lag_strips * lag_chunks
        part = x.new_empty((N, P, 848))
        lib.lag_sums[N * P, 256](x, part, H, W, lag_strips, lag_chunks)

        frag = x.new_empty((4 * 9 * 32 * 4,))
        winv = x.new_empty((64,))
        wt = x.new_empty((72, 64))
        lib.prep_weights[4, 32](w, frag, winv, wt)

        coef = x.new_empty((N, 64, 4))
        lib.finish_stats[N, 512](
            x, part, wt, self.conv.bias, gn.weight, gn.bias, coef,
            H, W, P, 64 // gn.num_groups, float(gn.eps),
        )

        strips = (OW + 125) // 126
        chunks = (OH + 8) // 9
        out = x.new_empty((N, 1, OH, OW))
        lib.conv_lse[N * strips * chunks, 128](x, frag, winv, coef, out, H, W, strips, chunks)
        return out
