import torch
import torch.nn as nn

from harness_min import cuda

SOURCE = r"""
#include <cuda_fp16.h>

__device__ __forceinline__ float fast_ex2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

__device__ __forceinline__ float fast_rcp(float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

__device__ __forceinline__ float activate(float x) {
  const float e = fast_ex2(fminf(x, 20.0f) * 1.4426950408889634f);
  const float n = e * (e + 2.0f);
  const float m = x * (n * fast_rcp(n + 2.0f));
  const float q = fast_ex2(m * 2.8853900817779268f);
  return fmaf(-2.0f, fast_rcp(q + 1.0f), 1.0f);
}

// A power of two that brings amax into [2^14, 2^15), and its inverse.
__device__ __forceinline__ void scales(float amax, float& s, float& inv) {
  int e = (__float_as_int(amax) >> 23) & 255;
  e = max(e, 20);
  s = __int_as_float((268 - e) << 23);
  inv = __int_as_float((e - 14) << 23);
}

__device__ __forceinline__ float warp_max(float m) {
#pragma unroll
  for (int o = 16; o > 0; o >>= 1) m = fmaxf(m, __shfl_xor_sync(0xffffffffu, m, o));
  return m;
}

__device__ __forceinline__ void split2(float a, float b, unsigned& hi, unsigned& lo) {
  __half2 h = __floats2half2_rn(a, b);
  float2 f = __half22float2(h);
  __half2 l = __floats2half2_rn(a - f.x, b - f.y);
  hi = *reinterpret_cast<unsigned*>(&h);
  lo = *reinterpret_cast<unsigned*>(&l);
}

__device__ __forceinline__ void ldm(unsigned (&r)[4], unsigned addr) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(addr)
               : "memory");
}

__device__ __forceinline__ uint4 ldw(const uint4* p) {
  uint4 r;
  asm volatile("ld.global.nc.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
               : "l"(p));
  return r;
}

__device__ __forceinline__ void mma16(float (&c)[4], const uint4& a, unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

// Depth-transformed weights in A-fragment order: [pos][kw][kc][warp][kh][hi, lo][lane] x 8 halves.
__global__ void pack_weights(const float* w, float* packed, float* winv) {
  __shared__ float red[9];
  const int co = blockIdx.x, t = threadIdx.x;  // 288 threads
  const int ci = t / 9, tap = t % 9;
  const int kh = tap / 3, kw = tap % 3;
  const float* src = w + co * 864 + ci * 27 + tap;
  const float g0 = src[0], g1 = src[9], g2 = src[18];
  float g[4];
  g[0] = (float)(0.5 * ((double)g0 + (double)g1 + (double)g2));
  g[1] = (float)(0.5 * ((double)g0 - (double)g1 + (double)g2));
  g[2] = g0;
  g[3] = g2;
  float m = warp_max(fmaxf(fmaxf(fabsf(g[0]), fabsf(g[1])), fmaxf(fabsf(g[2]), fabsf(g[3]))));
  if ((t & 31) == 0) red[t >> 5] = m;
  __syncthreads();
  for (int i = 0; i < 9; ++i) m = fmaxf(m, red[i]);
  float s, inv;
  scales(m, s, inv);
  if (t == 0) winv[co] = inv;
  const int kc = ci >> 4, k = ci & 15;
  const int lane = (co & 7) * 4 + ((k & 7) >> 1);
  const int reg = ((co >> 3) & 1) + 2 * (k >> 3);
#pragma unroll
  for (int pos = 0; pos < 4; ++pos) {
    const float v = g[pos] * s;
    const __half hi = __float2half_rn(v);
    const __half lo = __float2half_rn(v - __half2float(hi));
    const int idx = ((((pos * 3 + kw) * 2 + kc) * 4 + (co >> 4)) * 3 + kh) * 64 + lane;
    __half* p = reinterpret_cast<__half*>(packed) + idx * 8 + reg * 2 + (k & 1);
    p[0] = hi;
    p[256] = lo;
  }
}

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)

// 64 channels x 64 pixels x 16 input channels. The descriptor's high word is the
// stride between groups of 8 pixels, in units of 16 bytes, with no swizzle.
__device__ __forceinline__ void wg64(float (&d)[32], const uint4& a, unsigned base, unsigned off) {
  asm volatile(
      "{\n"
      ".reg .pred p;\n"
      ".reg .b32 dlo, dhi;\n"
      ".reg .b64 dsc;\n"
      "setp.ne.b32 p, %38, 0;\n"
      "add.u32 dlo, %36, %37;\n"
      "mov.b32 dhi, 8;\n"
      "mov.b64 dsc, {dlo, dhi};\n"
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
      "{%32, %33, %34, %35}, dsc, p, 1, 1, 0;\n"
      "}\n"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7]),
        "+f"(d[8]), "+f"(d[9]), "+f"(d[10]), "+f"(d[11]), "+f"(d[12]), "+f"(d[13]), "+f"(d[14]), "+f"(d[15]),
        "+f"(d[16]), "+f"(d[17]), "+f"(d[18]), "+f"(d[19]), "+f"(d[20]), "+f"(d[21]), "+f"(d[22]), "+f"(d[23]),
        "+f"(d[24]), "+f"(d[25]), "+f"(d[26]), "+f"(d[27]), "+f"(d[28]), "+f"(d[29]), "+f"(d[30]), "+f"(d[31])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(base), "r"(off), "r"(1)
      : "memory");
}

__device__ __forceinline__ void pin(float (&d)[32]) {
#pragma unroll
  for (int i = 0; i < 32; ++i) asm volatile("" : "+f"(d[i]) : : "memory");
}

__device__ __forceinline__ void prefetch_rows(const float* p) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(p), "r"(1280) : "memory");
}

// A block makes 2 planes x 3 rows x 62 pixels of 64 channels, in 8 stages:
// 4 Winograd positions x 2 halves of the input channels.
// The tile is [hi, lo][group of 8 channels][5 x 64 pixels] x 16 bytes.
__device__ __forceinline__ void conv_hopper(const float* __restrict__ x, const float* __restrict__ packed,
                                            const float* __restrict__ winv, const float* __restrict__ bias,
                                            float* __restrict__ out, uint4* tile, float4* stash, float* red) {
  constexpr int CS = 32 * 64 * 64;
  constexpr int OS = 30 * 62 * 62;
  const int tid = threadIdx.x, lane = tid & 31, warp = tid >> 5;
  unsigned b = blockIdx.x;
  const int th = b % 21;
  b /= 21;
  const int d = (b % 15) * 2;
  const int n = b / 15;
  const int h0 = min(th * 3, 59);
  // Zero at run time. It keeps `parked` out of the registers, and the descriptors inside the loop.
  const int z = (int)gridDim.y - 1;

  float4 parked[13];
  float4* mine = stash + tid;
  float acc[3][32];
#pragma unroll
  for (int r = 0; r < 3; ++r) {
#pragma unroll
    for (int e = 0; e < 32; ++e) acc[r][e] = 0.0f;
  }

  const float* xb = x + (long long)n * 32 * CS + (d * 4096 + h0 * 64);
  const uint4* wp = reinterpret_cast<const uint4*>(packed) + warp * 192 + lane;
  const unsigned desc0 = (((unsigned)__cvta_generic_to_shared(tile) & 0x3FFFFu) >> 4) | (320u << 16);

#pragma unroll 1
  for (int stage = 0; stage < 8; ++stage) {
    const int pos = stage >> 1, kc = stage & 1;
    const int za = pos < 2 ? 2 : (pos == 2 ? 0 : 3);
    const int zb = pos == 2 ? 2 : 1;
    const float sg = pos == 0 ? 1.0f : -1.0f;
    const float* px = xb + ((kc * 16 + (tid >> 6) * 8) * CS + (tid & 63));
    const float* pa = px + za * 4096;
    const float* pb = px + zb * 4096;

    float v[5][8], vb[5][8];
#pragma unroll
    for (int c = 0; c < 8; ++c) {
#pragma unroll
      for (int i = 0; i < 5; ++i) {
        v[i][c] = __ldg(pa + c * CS + i * 64);
        vb[i][c] = __ldg(pb + c * CS + i * 64);
      }
    }
    float m = 0.0f;
#pragma unroll
    for (int c = 0; c < 8; ++c) {
      float mc = 0.0f;
#pragma unroll
      for (int i = 0; i < 5; ++i) {
        v[i][c] = fmaf(sg, vb[i][c], v[i][c]);
        mc = fmaxf(mc, fabsf(v[i][c]));
      }
      m = fmaxf(m, mc);
    }
    m = __uint_as_float(__reduce_max_sync(0xffffffffu, __float_as_uint(m)));
    if (lane == 0) red[warp] = m;

    uint4 Gh[9], Gl[9];
    const uint4* q = wp + (pos * 6 + kc) * 768;
#pragma unroll
    for (int k = 0; k < 9; ++k) Gh[k] = ldw(q + (k % 3) * 1536 + (k / 3) * 64);
    __syncthreads();  // also: every warp is done with the old tile
#pragma unroll
    for (int k = 0; k < 9; ++k) Gl[k] = ldw(q + (k % 3) * 1536 + (k / 3) * 64 + 32);

    m = fmaxf(fmaxf(red[0], red[1]), fmaxf(red[2], red[3]));
    float s, inv;
    scales(m, s, inv);
    uint4* slot = tile + (tid >> 6) * 320 + (tid & 63);
#pragma unroll
    for (int i = 0; i < 5; ++i) {
      uint4 hi, lo;
      split2(v[i][0] * s, v[i][1] * s, hi.x, lo.x);
      split2(v[i][2] * s, v[i][3] * s, hi.y, lo.y);
      split2(v[i][4] * s, v[i][5] * s, hi.z, lo.z);
      split2(v[i][6] * s, v[i][7] * s, hi.w, lo.w);
      slot[i * 64] = hi;
      slot[640 + i * 64] = lo;
    }
    asm volatile("fence.proxy.async.shared::cta;" : : : "memory");

    // Bring the rows that the next stage reads for the first time into L2.
    if (lane < 4 && (stage == 0 || (stage >= 3 && stage < 7))) {
      const float* pf = xb + ((kc ^ 1) * 16 + warp * 4 + lane) * CS;
      prefetch_rows(pf + (stage == 0 ? 2 : (stage < 5 ? 0 : 3)) * 4096);
      if (stage == 0) prefetch_rows(pf + 4096);
    }
    __syncwarp();
    __syncthreads();

    const unsigned desc = desc0 + (unsigned)(stage & z);
#pragma unroll
    for (int r = 0; r < 3; ++r) {
      float t[32];
#pragma unroll
      for (int e = 0; e < 32; ++e) t[e] = 0.0f;
      pin(t);
      asm volatile("wgmma.fence.sync.aligned;" : : : "memory");
      // The small terms go first, so that they are summed at their own scale.
#pragma unroll
      for (int k = 0; k < 9; ++k) wg64(t, Gh[k], desc, 640 + (r + k / 3) * 64 + k % 3);
#pragma unroll
      for (int k = 0; k < 9; ++k) wg64(t, Gl[k], desc, (r + k / 3) * 64 + k % 3);
#pragma unroll
      for (int k = 0; k < 9; ++k) wg64(t, Gh[k], desc, (r + k / 3) * 64 + k % 3);
      asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
      asm volatile("wgmma.wait_group.sync.aligned 0;" : : : "memory");
      pin(t);
#pragma unroll
      for (int e = 0; e < 32; ++e) acc[r][e] = fmaf(t[e], inv, acc[r][e]);
      pin(acc[r]);
    }

    if (stage == 1) {
#pragma unroll
      for (int i = 0; i < 24; ++i) {
        const int r = i >> 3, e = (i & 7) * 4;
        const float4 a = make_float4(acc[r][e], acc[r][e + 1], acc[r][e + 2], acc[r][e + 3]);
        if (i < 13) parked[i + z] = a;
        else mine[(i - 13) * 128] = a;
        acc[r][e] = 0.0f;
        acc[r][e + 1] = 0.0f;
        acc[r][e + 2] = 0.0f;
        acc[r][e + 3] = 0.0f;
      }
    } else if (stage == 3) {
      float4 old[13];
#pragma unroll
      for (int i = 0; i < 13; ++i) old[i] = parked[i + z];
#pragma unroll
      for (int i = 23; i >= 0; --i) {
        const int r = i >> 3, e = (i & 7) * 4;
        float4 a;
        if (i < 13) a = old[i < 13 ? i : 0];
        else a = mine[(i - 13) * 128];
        const float4 df = make_float4(a.x - acc[r][e], a.y - acc[r][e + 1],
                                      a.z - acc[r][e + 2], a.w - acc[r][e + 3]);
        if (i < 13) parked[i + z] = df;
        else mine[(i - 13) * 128] = df;
        acc[r][e] += a.x;
        acc[r][e + 1] += a.y;
        acc[r][e + 2] += a.z;
        acc[r][e + 3] += a.w;
      }
    } else if (stage == 5 || stage == 7) {
      const int od = d + pos - 2;
      float sc[2], bi[2];
#pragma unroll
      for (int u = 0; u < 2; ++u) {
        sc[u] = __ldg(winv + warp * 16 + u * 8 + (lane >> 2));
        bi[u] = __ldg(bias + warp * 16 + u * 8 + (lane >> 2));
      }
      __syncthreads();  // the tile now turns the output, 8 channels a warp at a time
      float2* turn = reinterpret_cast<float2*>(tile) + warp * 800;
      float2* put = turn + (lane >> 2) * 100 + (lane & 3);
      float2* dst = reinterpret_cast<float2*>(out + ((long long)n * 64 + warp * 16) * OS + (od * 62 + h0) * 62) + lane;
      // The last tile's first row belongs to the tile before it.
      const bool first = th < 20 || lane == 31;
#pragma unroll
      for (int u = 0; u < 2; ++u) {
#pragma unroll
        for (int r = 0; r < 3; ++r) {
#pragma unroll
          for (int j = 0; j < 8; ++j) {
            const float y0 = activate(fmaf(acc[r][4 * j + 2 * u], sc[u], bi[u]));
            const float y1 = activate(fmaf(acc[r][4 * j + 2 * u + 1], sc[u], bi[u]));
            if (j < 7 || (lane & 3) < 3) put[r * 31 + j * 4] = make_float2(y0, y1);
          }
        }
        __syncwarp();
#pragma unroll
        for (int c = 0; c < 8; ++c) {
          const float2 y0 = turn[c * 100 + lane];
          const float2 y1 = turn[c * 100 + 32 + lane];
          const float2 y2 = turn[c * 100 + 64 + lane];
          float2* o = dst + (u * 8 + c) * (OS / 2);
          if (first) o[0] = y0;
          o[32] = y1;
          if (lane < 29) o[64] = y2;
        }
        __syncwarp();
      }
      if (stage == 5) {
#pragma unroll
        for (int i = 0; i < 24; ++i) {
          const int r = i >> 3, e = (i & 7) * 4;
          float4 a;
          if (i < 13) a = parked[i + z];
          else a = mine[(i - 13) * 128];
          acc[r][e] = a.x;
          acc[r][e + 1] = a.y;
          acc[r][e + 2] = a.z;
          acc[r][e + 3] = a.w;
        }
      }
    }
  }
}

#endif

// The mma.sync path, for other sizes and targets.
// A block makes 2 x 7 x 16 pixels of 64 channels; each warp takes 16 channels.
// The four positions convolve d2 + d1, d2 - d1, d0 - d2 and d3 - d1.
// out0 = m0 + m1 + m2, and out1 = m0 - m1 + m3.
template <bool VEC>
__device__ __forceinline__ void conv_body(const float* __restrict__ x, const float* __restrict__ packed,
                                          const float* __restrict__ winv, const float* __restrict__ bias,
                                          float* __restrict__ out, const int D, const int H, const int W,
                                          uint4* tile, float4* stash, float* red) {
  const int OD = D - 2, OH = H - 2, OW = W - 2;
  const int TW = (OW + 15) / 16, TH = (OH + 6) / 7, TD = (OD + 1) / 2;
  const int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
  unsigned b = blockIdx.x;
  const int w0 = (b % TW) * 16;
  b /= TW;
  const int h0 = (b % TH) * 7;
  b /= TH;
  const int d = (b % TD) * 2;
  const int n = b / TD;
  const long long cs = (long long)D * H * W;
  const int npos = (VEC || d + 1 < OD) ? 4 : 3;

  float acc[7][2][4];
  float4 keep[2];
#pragma unroll
  for (int j = 0; j < 2; ++j) {
    keep[j] = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
#pragma unroll
    for (int r = 0; r < 7; ++r) {
#pragma unroll
      for (int e = 0; e < 4; ++e) acc[r][j][e] = 0.0f;
    }
  }

  const unsigned sbase = (unsigned)__cvta_generic_to_shared(tile) +
                         ((lane & 7) + ((lane >> 4) << 3)) * 144 + ((lane >> 3) & 1) * 16;
  const uint4* wp = reinterpret_cast<const uint4*>(packed) + warp * 192 + lane;
  const float* xb = x + ((long long)n * 32 + warp * 8) * cs + (long long)d * H * W;
  float4* mine = stash + threadIdx.x;

#pragma unroll 1
  for (int pos = 0; pos < npos; ++pos) {
    float inv;
    {
      const int za = pos < 2 ? 2 : (pos == 2 ? 0 : 3);
      const int zb = pos == 2 ? 2 : 1;
      const float sg = pos == 0 ? 1.0f : -1.0f;
      float v[3][2][8];
      float m = 0.0f;
#pragma unroll
      for (int i = 0; i < 3; ++i) {
        const int p = min(lane + 32 * i, 80);
        const int row = p / 9, col = w0 + 2 * (p - row * 9);
        const int y = min(h0 + row, H - 1);
        const int c0 = VEC ? min(col, W - 2) : min(col, W - 1);
        const float* pa = xb + ((za * H + y) * W + c0);
        const float* pb = xb + ((zb * H + y) * W + c0);
        const int nx = col + 1 < W ? 1 : 0;
#pragma unroll
        for (int c = 0; c < 8; ++c) {
          float2 fa, fb;
          if (VEC) {
            fa = __ldg(reinterpret_cast<const float2*>(pa + c * cs));
            fb = __ldg(reinterpret_cast<const float2*>(pb + c * cs));
          } else {
            fa.x = __ldg(pa + c * cs);
            fa.y = __ldg(pa + c * cs + nx);
            fb.x = __ldg(pb + c * cs);
            fb.y = __ldg(pb + c * cs + nx);
          }
          v[i][0][c] = fmaf(sg, fb.x, fa.x);
          v[i][1][c] = fmaf(sg, fb.y, fa.y);
        }
      }
#pragma unroll
      for (int i = 0; i < 3; ++i) {
#pragma unroll
        for (int c = 0; c < 8; ++c) m = fmaxf(m, fmaxf(fabsf(v[i][0][c]), fabsf(v[i][1][c])));
      }
      m = warp_max(m);
      if (lane == 0) red[warp] = m;
      __syncthreads();
      m = fmaxf(fmaxf(red[0], red[1]), fmaxf(red[2], red[3]));
      float s;
      scales(m, s, inv);
#pragma unroll
      for (int i = 0; i < 3; ++i) {
        const int p = lane + 32 * i;
#pragma unroll
        for (int u = 0; u < 2; ++u) {
          uint4 hi, lo;
          split2(v[i][u][0] * s, v[i][u][1] * s, hi.x, lo.x);
          split2(v[i][u][2] * s, v[i][u][3] * s, hi.y, lo.y);
          split2(v[i][u][4] * s, v[i][u][5] * s, hi.z, lo.z);
          split2(v[i][u][6] * s, v[i][u][7] * s, hi.w, lo.w);
          if (p < 81) {
            tile[(2 * p + u) * 9 + warp] = hi;
            tile[(2 * p + u) * 9 + 4 + warp] = lo;
          }
        }
      }
    }

    uint4 G[2][3][2];  // [buffer][kh][hi, lo]
#pragma unroll
    for (int kh = 0; kh < 3; ++kh) {
      G[0][kh][0] = ldw(wp + pos * 4608 + kh * 64);
      G[0][kh][1] = ldw(wp + pos * 4608 + kh * 64 + 32);
    }
    __syncthreads();

#pragma unroll 1
    for (int kw = 0; kw < 3; ++kw) {
#pragma unroll
      for (int kc = 0; kc < 2; ++kc) {
        const uint4* q = wp + min(pos * 6 + kw * 2 + kc + 1, 23) * 768;
        const unsigned sa = sbase + kw * 144 + kc * 32;
        unsigned xh[9][4], xl[9][4];
        float t[7][2][4];
#pragma unroll
        for (int r = 0; r < 7; ++r) {
#pragma unroll
          for (int j = 0; j < 2; ++j) {
#pragma unroll
            for (int e = 0; e < 4; ++e) t[r][j][e] = 0.0f;
          }
        }
        ldm(xl[0], sa + 64);
        ldm(xh[0], sa);
#pragma unroll
        for (int i = 0; i < 9; ++i) {
          if (i < 8) {
            const int ni = i < 8 ? i + 1 : 8;
            ldm(xl[ni], sa + ni * 2592 + 64);
            ldm(xh[ni], sa + ni * 2592);
          }
          // The next step's weights arrive while this step computes.
          if (i == 2 || i == 5 || i == 7) {
            const int f = i == 2 ? 0 : (i == 5 ? 1 : 2);
            G[kc ^ 1][f][0] = ldw(q + f * 64);
            G[kc ^ 1][f][1] = ldw(q + f * 64 + 32);
          }
#pragma unroll
          for (int term = 0; term < 3; ++term) {
#pragma unroll
            for (int kh = 2; kh >= 0; --kh) {
              const bool live = i - kh >= 0 && i - kh < 7;
              const int r = live ? i - kh : 0;
              if (live) {
#pragma unroll
                for (int j = 0; j < 2; ++j) {
                  if (term == 0) {
                    mma16(t[r][j], G[kc][kh][0], xl[i][2 * j], xl[i][2 * j + 1]);
                  } else if (term == 1) {
                    mma16(t[r][j], G[kc][kh][1], xh[i][2 * j], xh[i][2 * j + 1]);
                  } else {
                    mma16(t[r][j], G[kc][kh][0], xh[i][2 * j], xh[i][2 * j + 1]);
                  }
                }
              }
            }
          }
          if (i >= 2) {
            const int r = i >= 2 ? i - 2 : 0;
#pragma unroll
            for (int j = 0; j < 2; ++j) {
#pragma unroll
              for (int e = 0; e < 4; ++e) acc[r][j][e] = fmaf(t[r][j][e], inv, acc[r][j][e]);
            }
          }
        }
      }
    }

    if (pos == 0) {
#pragma unroll
      for (int r = 0; r < 7; ++r) {
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          const float4 a = make_float4(acc[r][j][0], acc[r][j][1], acc[r][j][2], acc[r][j][3]);
          if (r < 6) mine[(r * 2 + j) * 128] = a;
          else keep[j] = a;
#pragma unroll
          for (int e = 0; e < 4; ++e) acc[r][j][e] = 0.0f;
        }
      }
    } else if (pos == 1) {
#pragma unroll
      for (int r = 0; r < 7; ++r) {
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          float4 a;
          if (r < 6) a = mine[(r * 2 + j) * 128];
          else a = keep[j];
          const float4 df = make_float4(a.x - acc[r][j][0], a.y - acc[r][j][1],
                                        a.z - acc[r][j][2], a.w - acc[r][j][3]);
          if (r < 6) mine[(r * 2 + j) * 128] = df;
          else keep[j] = df;
          acc[r][j][0] += a.x;
          acc[r][j][1] += a.y;
          acc[r][j][2] += a.z;
          acc[r][j][3] += a.w;
        }
      }
    } else {
      const int ow = w0 + (lane & 3) * 2;
      const int od = d + pos - 2;
#pragma unroll
      for (int u = 0; u < 2; ++u) {
        const int co = warp * 16 + u * 8 + (lane >> 2);
        const float sc = __ldg(winv + co), bi = __ldg(bias + co);
        float* dst = out + ((((long long)n * 64 + co) * OD + od) * OH + h0) * OW + ow;
#pragma unroll
        for (int r = 0; r < 7; ++r) {
          const bool ok = (VEC && r < 6) || h0 + r < OH;
#pragma unroll
          for (int j = 0; j < 2; ++j) {
            const float y0 = activate(fmaf(acc[r][j][2 * u], sc, bi));
            const float y1 = activate(fmaf(acc[r][j][2 * u + 1], sc, bi));
            if (VEC) {
              if (ok && (j == 0 || ow + 8 < OW))
                *reinterpret_cast<float2*>(dst + r * OW + j * 8) = make_float2(y0, y1);
            } else {
              if (ok && ow + j * 8 < OW) dst[r * OW + j * 8] = y0;
              if (ok && ow + j * 8 + 1 < OW) dst[r * OW + j * 8 + 1] = y1;
            }
          }
        }
      }
      if (pos == 2) {
#pragma unroll
        for (int r = 0; r < 7; ++r) {
#pragma unroll
          for (int j = 0; j < 2; ++j) {
            float4 a;
            if (r < 6) a = mine[(r * 2 + j) * 128];
            else a = keep[j];
            acc[r][j][0] = a.x;
            acc[r][j][1] = a.y;
            acc[r][j][2] = a.z;
            acc[r][j][3] = a.w;
          }
        }
      }
    }
  }
}

// Only for 32 x 64 x 64 inputs that are aligned to 16 bytes.
// The grid is sized for the mma.sync path; the wgmma path needs fewer blocks.
__global__ void __launch_bounds__(128, 2) conv_fixed(const float* x, const float* packed, const float* winv, const float* bias, float* out, int N) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  __shared__ __align__(128) uint4 tile[1600];
  __shared__ float4 stash[11 * 128];
  __shared__ float red[4];
  if ((int)blockIdx.x >= N * 315) return;
  conv_hopper(x, packed, winv, bias, out, tile, stash, red);
#else
  __shared__ uint4 tile[162 * 9];
  __shared__ float4 stash[12 * 128];
  __shared__ float red[4];
  conv_body<true>(x, packed, winv, bias, out, 32, 64, 64, tile, stash, red);
#endif
}

__global__ void __launch_bounds__(128, 2) conv_sized(const float* x, const float* packed, const float* winv, const float* bias, float* out, int D, int H, int W) {
  __shared__ uint4 tile[162 * 9];
  __shared__ float4 stash[12 * 128];
  __shared__ float red[4];
  conv_body<false>(x, packed, winv, bias, out, D, H, W, tile, stash, red);
}

// Any other channel count, window, stride or padding.
__global__ void conv_general(const float* x, const float* w, const float* bias, float* out, long long total,
                             int C, int D, int H, int W, int F, int OD, int OH, int OW,
                             int KD, int KH, int KW, int SD, int SH, int SW, int PD, int PH, int PW) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= total) return;
  long long r = i;
  const int ow = r % OW;
  r /= OW;
  const int oh = r % OH;
  r /= OH;
  const int od = r % OD;
  r /= OD;
  const int f = r % F;
  const long long n = r / F;
  float sum = 0.0f;
  for (int c = 0; c < C; ++c) {
    float part = 0.0f;
    for (int kd = 0; kd < KD; ++kd) {
      const int z = od * SD - PD + kd;
      if (z < 0 || z >= D) continue;
      for (int kh = 0; kh < KH; ++kh) {
        const int y = oh * SH - PH + kh;
        if (y < 0 || y >= H) continue;
        for (int kw = 0; kw < KW; ++kw) {
          const int u = ow * SW - PW + kw;
          if (u < 0 || u >= W) continue;
          part = fmaf(x[(((n * C + c) * D + z) * H + y) * W + u],
                      w[((((long long)f * C + c) * KD + kd) * KH + kh) * KW + kw], part);
        }
      }
    }
    sum += part;
  }
  out[i] = activate(sum + bias[f]);
}
"""
lib = cuda.compile(SOURCE)


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride=1, padding=0):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size, stride=stride, padding=padding)

    def forward(self, x):
        conv = self.conv
        assert x.dim() == 5 and x.dtype == torch.float32
        assert not isinstance(conv.padding, str)
        x = x.contiguous()
        w = conv.weight.detach().contiguous()
        bias = conv.bias.detach().contiguous()
        assert w.dtype == torch.float32
        N, C, D, H, W = x.shape
        F, CW, KD, KH, KW = w.shape
        assert C == CW
        SD, SH, SW = conv.stride
        PD, PH, PW = conv.padding
        OD = (D + 2 * PD - KD) // SD + 1
        OH = (H + 2 * PH - KH) // SH + 1
        OW = (W + 2 * PW - KW) // SW + 1
        assert OD > 0 and OH > 0 and OW > 0
        out = torch.empty((N, F, OD, OH, OW), device=x.device, dtype=torch.float32)
        total = out.numel()
        if total == 0:
            return out

        if (F, C, KD, KH, KW, SD, SH, SW, PD, PH, PW) == (64, 32, 3, 3, 3, 1, 1, 1, 0, 0, 0):
            packed = torch.empty(64 * 1152, device=x.device, dtype=torch.float32)
            winv = torch.empty(64, device=x.device, dtype=torch.float32)
            lib.pack_weights[64, 288](w, packed, winv)
            blocks = N * ((OD + 1) // 2) * ((OH + 6) // 7) * ((OW + 15) // 16)
            if (D, H, W) == (32, 64, 64) and x.storage_offset() % 4 == 0:
                lib.conv_fixed[blocks, 128](x, packed, winv, bias, out, N)
            else:
                lib.conv_sized[blocks, 128](x, packed, winv, bias, out, D, H, W)
        else:
            lib.conv_general[(total + 255) // 256, 256](
                x, w, bias, out, total, C, D, H, W, F, OD, OH, OW,
                KD, KH, KW, SD, SH, SW, PD, PH, PW,
            )
        return out
