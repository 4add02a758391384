import torch
import torch.nn as nn
import torch.nn.functional as F

from harness_min import cuda

STAGES = 5
SHARED = STAGES * 32768 + 1024 + 64

SOURCE = r"""
#include <cuda_fp16.h>
typedef unsigned int u32;
typedef unsigned long long u64;

__device__ __forceinline__ float top4(float4 v) {
  return fmaxf(fmaxf(fabsf(v.x), fabsf(v.y)), fmaxf(fabsf(v.z), fabsf(v.w)));
}

// Powers of two: top * scale lies in [2^14, 2^15), and inv = 1 / scale.
__device__ __forceinline__ void scales(float top, float& scale, float& inv) {
  int e = __float_as_int(top) & 0x7f800000;
  e = min(max(e, 15 << 23), 254 << 23);
  scale = __uint_as_float((268u << 23) - (u32)e);
  inv = __int_as_float(e - (14 << 23));
}

__device__ __forceinline__ void split2(float a, float b, float scale, u32& hi, u32& lo) {
  a *= scale;
  b *= scale;
  __half2 h = __floats2half2_rn(a, b);
  float2 f = __half22float2(h);
  __half2 l = __floats2half2_rn(a - f.x, b - f.y);
  hi = *reinterpret_cast<u32*>(&h);
  lo = *reinterpret_cast<u32*>(&l);
}

// parts is [tile of rows][step of k][hi, lo][128 rows][128 swizzled bytes].
// Each 16 of k are permuted to match the weights' float4 loads.
__global__ void split_x(const float* x, __half* parts, float* x_inv, long long M, long long K) {
  __shared__ float tops[8];
  const int row = blockIdx.x, tid = threadIdx.x;
  const bool real = row < M;
  const float4* src = reinterpret_cast<const float4*>(x + (real ? row : 0) * K);
  const int quads = (int)(K / 4);
  float top = 0.0f;
#pragma unroll 8
  for (int i = tid; i < quads; i += 256) top = fmaxf(top, top4(src[i]));
#pragma unroll
  for (int d = 16; d > 0; d >>= 1) top = fmaxf(top, __shfl_xor_sync(0xffffffffu, top, d));
  if ((tid & 31) == 0) tops[tid >> 5] = top;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 8; ++i) top = fmaxf(top, tops[i]);
  float scale, inv;
  scales(top, scale, inv);
  if (!real) scale = 0.0f;
  if (tid == 0) x_inv[row] = inv;

  uint4* dst = reinterpret_cast<uint4*>(parts) + (long long)(row >> 7) * (K / 64) * 2048 + (row & 127) * 8;
#pragma unroll 2
  for (int i = tid; i < quads / 4; i += 256) {
    float4 a = src[4 * i], b = src[4 * i + 1], c = src[4 * i + 2], d = src[4 * i + 3];
    uint4 h0, l0, h1, l1;
    split2(a.x, a.y, scale, h0.x, l0.x);
    split2(b.x, b.y, scale, h0.y, l0.y);
    split2(c.x, c.y, scale, h0.z, l0.z);
    split2(d.x, d.y, scale, h0.w, l0.w);
    split2(a.z, a.w, scale, h1.x, l1.x);
    split2(b.z, b.w, scale, h1.y, l1.y);
    split2(c.z, c.w, scale, h1.z, l1.z);
    split2(d.z, d.w, scale, h1.w, l1.w);
    uint4* p = dst + (long long)(i >> 2) * 2048;
    const int c0 = (2 * (i & 3)) ^ (row & 7), c1 = c0 ^ 1;
    p[c0] = h0;
    p[c1] = h1;
    p[1024 + c0] = l0;
    p[1024 + c1] = l1;
  }
}

#define D8(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])

__device__ __forceinline__ void mma(float (&d)[64], const u32 (&a)[4], u64 desc, int keep) {
  asm volatile(
      "{\n.reg .pred p;\nsetp.ne.b32 p, %69, 0;\n"
      "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
      "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
      "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "
      "{%64, %65, %66, %67}, %68, p, 1, 1, 0;\n}\n"
      : D8(0), D8(8), D8(16), D8(24), D8(32), D8(40), D8(48), D8(56)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(desc), "r"(keep)
      : "memory");
}

__device__ __forceinline__ float4 load4(const float* p) {
  float4 v;
  asm volatile("ld.global.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w) : "l"(p) : "memory");
  return v;
}

__device__ __forceinline__ void fetch_tile(u32 dst, const __half* src, u32 bar) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :: "r"(bar), "r"(32768) : "memory");
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               :: "r"(dst), "l"(src), "r"(32768), "r"(bar) : "memory");
}

__device__ __forceinline__ void wait_tile(u32 bar, u32 phase) {
  u32 done;
  do {
    asm volatile("{\n.reg .pred p;\nmbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;\nselp.u32 %0, 1, 0, p;\n}\n"
                 : "=r"(done) : "r"(bar), "r"(phase) : "memory");
  } while (!done);
}

__device__ __forceinline__ float activate(float y) {
  const float t = tanhf(__fdividef(y, 1.0f + __expf(-y)));
  // |t| <= 1, where this series for the normal distribution is exact to fp32.
  const float u = t * t;
  float p = -1.0f / 9676800.0f;
  p = fmaf(p, u, 1.0f / 599040.0f);
  p = fmaf(p, u, -1.0f / 42240.0f);
  p = fmaf(p, u, 1.0f / 3456.0f);
  p = fmaf(p, u, -1.0f / 336.0f);
  p = fmaf(p, u, 1.0f / 40.0f);
  p = fmaf(p, u, -1.0f / 6.0f);
  p = fmaf(p, u, 1.0f);
  // The result lies within (-0.17, 0.85), so the hardtanh is the identity.
  return t * fmaf(0.3989422804014327f * t, p, 0.5f);
}

__global__ void __launch_bounds__(256, 1) gemm_act(const float* w, const __half* parts, const float* x_inv, const float* bias, const float* add, float* out, long long M, long long N, long long K) {
#if DYNAMIC
  extern __shared__ unsigned char pool[];
#else
  __shared__ unsigned char pool[POOL_BYTES];
#endif
  const u32 ring = ((u32)__cvta_generic_to_shared(pool) + 1023u) & ~1023u;
  const u32 bars = ring + STAGES * 32768;
  const int tid = threadIdx.x, t = tid & 3;
  const int wg = __shfl_sync(0xffffffffu, tid >> 7, 0);
  const int steps = (int)(K >> 6);
  const int tiles_m = (int)((M + 127) >> 7);
  const int mt = blockIdx.x % tiles_m, nt = blockIdx.x / tiles_m;
  const __half* xs = parts + (long long)mt * steps * 16384;

  if (tid == 0) {
#pragma unroll
    for (int s = 0; s < STAGES; ++s)
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(bars + 8 * s) : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    asm volatile("fence.proxy.async;" ::: "memory");
#pragma unroll
    for (int s = 0; s < STAGES - 2; ++s)
      if (s < steps) fetch_tile(ring + s * 32768, xs + s * 16384, bars + 8 * s);
  }
  __syncthreads();

  const int features = (int)N;
  const int n0 = nt * 128 + (tid >> 5) * 16 + ((tid & 31) >> 2), n1 = n0 + 8;
  const int c0 = min(n0, features - 1), c1 = min(n1, features - 1);
  const float* w0 = w + c0 * K + 4 * t;
  const float* w1 = w + c1 * K + 4 * t;
  const float* ahead = w + ((t & 2) ? c1 : c0) * K + (t & 1) * 32 + (mt & 1) * 16;

  float4 r0[4], r1[4];
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    r0[j] = load4(w0 + 16 * j);
    r1[j] = load4(w1 + 16 * j);
  }
  float acc[64], part[64];
#pragma unroll
  for (int i = 0; i < 64; ++i) {
    acc[i] = 0.0f;
    part[i] = 0.0f;
  }

  // The warpgroups take turns: barrier 1 admits the first, and barrier 2 the second.
  if (wg == 1) asm volatile("bar.arrive 1, 256;" ::: "memory");

  int step = 0;
  u32 slot = 0, phase = 0;
#pragma unroll 1
  do {
    float top0 = fmaxf(fmaxf(top4(r0[0]), top4(r0[1])), fmaxf(top4(r0[2]), top4(r0[3])));
    float top1 = fmaxf(fmaxf(top4(r1[0]), top4(r1[1])), fmaxf(top4(r1[2]), top4(r1[3])));
    top0 = fmaxf(top0, __shfl_xor_sync(0xffffffffu, top0, 1));
    top1 = fmaxf(top1, __shfl_xor_sync(0xffffffffu, top1, 1));
    top0 = fmaxf(top0, __shfl_xor_sync(0xffffffffu, top0, 2));
    top1 = fmaxf(top1, __shfl_xor_sync(0xffffffffu, top1, 2));
    float s0, s1, inv0, inv1;
    scales(top0, s0, inv0);
    scales(top1, s1, inv1);

    u32 hi[4][4], lo[4][4];
    const int next = min(step + 1, steps - 1) * 64;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      split2(r0[j].x, r0[j].y, s0, hi[j][0], lo[j][0]);
      split2(r1[j].x, r1[j].y, s1, hi[j][1], lo[j][1]);
      split2(r0[j].z, r0[j].w, s0, hi[j][2], lo[j][2]);
      split2(r1[j].z, r1[j].w, s1, hi[j][3], lo[j][3]);
#pragma unroll
      for (int i = 0; i < 4; ++i) asm volatile("" : "+r"(hi[j][i]), "+r"(lo[j][i]) :: "memory");
      r0[j] = load4(w0 + next + 16 * j);
      r1[j] = load4(w1 + next + 16 * j);
    }
    asm volatile("prefetch.global.L2 [%0];" :: "l"(ahead + min(step + 4, steps - 1) * 64) : "memory");

    const u64 x_hi = (u64)(((ring + slot * 32768) & 0x3ffffu) >> 4) | (1ull << 16) | (64ull << 32) | (1ull << 62);
    const u64 x_lo = x_hi + 1024;
    const int pass = (wg == 0 || step + 1 < steps) ? 1 : 0;

    wait_tile(bars + 8 * slot, phase);
    __syncwarp();
    asm volatile("bar.sync %0, 256;" :: "r"(1 + wg) : "memory");
#pragma unroll
    for (int i = 0; i < 64; ++i) asm volatile("" : "+f"(part[i]) :: "memory");
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int j = 0; j < 4; ++j) mma(part, hi[j], x_lo + 2 * j, j > 0 ? 1 : 0);
#pragma unroll
    for (int j = 0; j < 4; ++j) mma(part, lo[j], x_hi + 2 * j, 1);
#pragma unroll
    for (int j = 0; j < 4; ++j) mma(part, hi[j], x_hi + 2 * j, 1);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %1, 0;\n@p bar.arrive %0, 256;\n}\n"
                 :: "r"(2 - wg), "r"(pass) : "memory");
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
    for (int i = 0; i < 64; ++i) asm volatile("" : "+f"(part[i]) :: "memory");
#pragma unroll
    for (int i = 0; i < 64; ++i) acc[i] = fmaf(part[i], (i & 2) ? inv1 : inv0, acc[i]);

    // The first warpgroup got this turn, so every warp has finished with step - 2.
    if (tid == 0 && step + STAGES - 2 < steps) {
      const u32 spare = slot >= 2 ? slot - 2 : slot + STAGES - 2;
      fetch_tile(ring + spare * 32768, xs + (long long)(step + STAGES - 2) * 16384, bars + 8 * spare);
    }
    __syncwarp();
    if (++slot == STAGES) {
      slot = 0;
      phase ^= 1;
    }
  } while (++step < steps);

  const float b0 = bias[c0], b1 = bias[c1], a0 = add[c0], a1 = add[c1];
  const int rows = (int)M, m0 = mt * 128 + 2 * t;
  float sx[32];
#pragma unroll
  for (int c = 0; c < 16; ++c) {
    const float2 v = *reinterpret_cast<const float2*>(x_inv + m0 + 8 * c);
    sx[2 * c] = v.x;
    sx[2 * c + 1] = v.y;
  }
#pragma unroll
  for (int i = 0; i < 64; ++i) {
    acc[i] = activate(fmaf(acc[i], sx[2 * (i >> 2) + (i & 1)], (i & 2) ? b1 : b0) + ((i & 2) ? a1 : a0));
    asm volatile("" : "+f"(acc[i]));
  }
#pragma unroll
  for (int c = 0; c < 16; ++c) {
#pragma unroll
    for (int e = 0; e < 2; ++e) {
      const int m = m0 + 8 * c + e;
      float* p = out + m * N + n0;
      if (m < rows && n0 < features) p[0] = acc[4 * c + e];
      if (m < rows && n1 < features) p[8] = acc[4 * c + 2 + e];
    }
  }
}
"""


def build(dynamic):
    return cuda.compile(SOURCE, [f"-DDYNAMIC={int(dynamic)}", f"-DSTAGES={STAGES}",
                                 f"-DPOOL_BYTES={SHARED}"])


class Kernels:
    """sm_90a allows a large static ring. If the toolchain does not, it is asked for at launch."""

    def __init__(self):
        self.dynamic = False
        try:
            self.lib = build(False)
        except Exception:
            self.dynamic = True
            self.lib = build(True)

    def run(self, x, w, parts, inv, bias, add, out, m, n, k):
        tiles_m = (m + 127) // 128
        blocks = tiles_m * ((n + 127) // 128)
        if not self.dynamic:
            try:
                self.lib.split_x[tiles_m * 128, 256](x, parts, inv, m, k)
                self.lib.gemm_act[blocks, 256](w, parts, inv, bias, add, out, m, n, k)
                return
            except Exception:
                self.lib = build(True)
                self.dynamic = True
        self.lib.split_x[tiles_m * 128, 256](x, parts, inv, m, k)
        self.lib.gemm_act[blocks, 256, SHARED](w, parts, inv, bias, add, out, m, n, k)


kernels = Kernels()


def dense(t, kp):
    if t.shape[1] != kp:
        t = F.pad(t, (0, kp - t.shape[1]))
    t = t.contiguous()
    return t.clone() if t.data_ptr() % 16 else t


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features, add_value_shape):
        super().__init__()
        self.matmul = nn.Linear(in_features, out_features)
        self.add_value = nn.Parameter(torch.randn(add_value_shape))

    def forward(self, x):
        w = self.matmul.weight.detach()
        n, k = w.shape
        assert x.is_cuda and x.dtype == torch.float32 and w.dtype == torch.float32
        assert x.shape[-1] == k and k > 0
        add = self.add_value.detach()
        assert add.numel() == 1 or (add.numel() == n and add.shape[-1] == n)

        x2 = x.detach().reshape(-1, k)
        m = x2.shape[0]
        out = torch.empty((*x.shape[:-1], n), device=x.device, dtype=torch.float32)
        if m == 0 or n == 0:
            return out

        kp = (k + 63) // 64 * 64
        mp = (m + 127) // 128 * 128
        parts = torch.empty((mp * 2 * kp,), device=x.device, dtype=torch.float16)
        inv = torch.empty((mp,), device=x.device, dtype=torch.float32)
        add = add.reshape(-1).expand(n).contiguous()
        bias = self.matmul.bias.detach().contiguous()
        kernels.run(dense(x2, kp), dense(w, kp), parts, inv, bias, add, out, m, n, kp)
        return out
