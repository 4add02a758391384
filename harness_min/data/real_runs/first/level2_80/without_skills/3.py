import torch
import torch.nn as nn
import triton
import triton.language as tl
from harness_min import cuda

_SRC = r"""
__device__ __forceinline__ int in_range(float v) {
    // NaN fails the comparison, so it is flagged too.
    return fabsf(v) <= 1e12f;
}

__device__ __forceinline__ float4 load_stream(const float4* p) {
    float4 v;
    asm volatile("ld.global.cs.L2::256B.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
                 : "l"(p));
    return v;
}

__global__ void scan_finish(const float* w, const float* x, const float* b,
                            float* out, long long* sync_words,
                            int M, int N, int K, int gw, int gx, int G) {
    __shared__ int s_bad;
    __shared__ float s_max[8][4];
    unsigned long long* st = (unsigned long long*)sync_words;
    const int tid = threadIdx.x;
    const int bid = blockIdx.x;

    if (bid < G) {
        const float* p;
        int left;
        if (bid < gw) {
            int o = bid * 8192;
            p = w + o;
            left = N * K - o;
        } else if (bid < gw + gx) {
            int o = (bid - gw) * 8192;
            p = x + o;
            left = M * K - o;
        } else {
            int o = (bid - gw - gx) * 8192;
            p = b + o;
            left = N - o;
        }
        int ok = 1;
        if (left >= 8192 && (((unsigned long long)p) & 15ULL) == 0) {
            const float4* q = (const float4*)p + tid;
            float4 v[8];
            #pragma unroll
            for (int i = 0; i < 8; ++i) v[i] = load_stream(q + i * 256);
            #pragma unroll
            for (int i = 0; i < 8; ++i)
                ok &= in_range(v[i].x) & in_range(v[i].y)
                    & in_range(v[i].z) & in_range(v[i].w);
        } else {
            int n = left < 8192 ? left : 8192;
            for (int i = tid; i < n; i += 256) ok &= in_range(p[i]);
        }
        int bad = __syncthreads_or(!ok);
        // Low word: finished chunks. High word: unsafe chunks.
        if (tid == 0) atomicAdd(st, bad ? 0x100000001ULL : 1ULL);
        return;
    }

    // Finishing blocks: too few to keep the scan blocks from being scheduled.
    const int f = bid - G;
    const int F = (int)gridDim.x - G;

    // A finite row maximum m gives gelu(m - m) = 0 exactly. Write that now,
    // to the same rows that this block overwrites if the scan fails.
    for (int r = (f + (tid >> 2) * F) * 4 + (tid & 3); r < M; r += F * 256)
        out[r] = 0.0f;

    if (tid == 0) {
        unsigned long long s;
        while (true) {
            s = *(volatile unsigned long long*)st;
            if ((unsigned int)s >= (unsigned int)G) break;
            __nanosleep(20);
        }
        s_bad = (s >> 32) != 0;
        // The last block to have read the verdict clears the counters.
        if (atomicAdd(st + 16, 1ULL) == (unsigned long long)(F - 1)) {
            *(volatile unsigned long long*)st = 0ULL;
            *(volatile unsigned long long*)(st + 16) = 0ULL;
        }
    }
    __syncthreads();
    if (!s_bad) return;

    // Finiteness is not proven: do the full computation.
    const float inf = __int_as_float(0x7f800000);
    const int lane = tid & 31;
    const int warp = tid >> 5;
    for (int r0 = f * 4; r0 < M; r0 += F * 4) {
        float m[4];
        int xo[4];
        #pragma unroll
        for (int j = 0; j < 4; ++j) {
            m[j] = -inf;
            xo[j] = (r0 + j < M ? r0 + j : M - 1) * K;
        }
        #pragma unroll 1
        for (int c = warp; c < N; c += 8) {
            float a[4] = {0.0f, 0.0f, 0.0f, 0.0f};
            const float* wr = w + c * K;
            #pragma unroll 1
            for (int k = lane; k < K; k += 32) {
                float wv = wr[k];
                #pragma unroll
                for (int j = 0; j < 4; ++j) a[j] = fmaf(x[xo[j] + k], wv, a[j]);
            }
            float bv = b[c];
            #pragma unroll
            for (int j = 0; j < 4; ++j) {
                float y = a[j];
                #pragma unroll
                for (int d = 16; d > 0; d >>= 1)
                    y += __shfl_xor_sync(0xffffffffu, y, d);
                y += bv;
                // NaN -> +inf survives the max and turns back into NaN in m - m.
                if (y != y) y = inf;
                m[j] = fmaxf(m[j], y);
            }
        }
        if (lane == 0) {
            #pragma unroll
            for (int j = 0; j < 4; ++j) s_max[warp][j] = m[j];
        }
        __syncthreads();
        if (tid < 4 && r0 + tid < M) {
            float t = s_max[0][tid];
            for (int i = 1; i < 8; ++i) t = fmaxf(t, s_max[i][tid]);
            float d = __fsub_rn(t, t);
            out[r0 + tid] = 0.5f * d * (1.0f + erff(d * 0.70710678f));
        }
        __syncthreads();
    }
}
"""

_lib = cuda.compile(_SRC)


@triton.jit
def _center_gelu(v, out, N, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], dtype=tl.float32)
    for n0 in range(0, N, BLOCK):
        o = n0 + tl.arange(0, BLOCK)
        total += tl.load(v + o, mask=o < N, other=0.0)
    mean = tl.sum(total, axis=0) / N
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    d = tl.load(v + offs, mask=offs < N, other=0.0) - mean
    res = 0.5 * d * (1.0 + tl.math.erf(d * 0.7071067811865476))
    tl.store(out + offs, res, mask=offs < N)


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features, max_dim):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.max_dim = max_dim
        # Synchronisation counters, one set per stream; all zero between calls.
        self._sync = {}

    def forward(self, x):
        w = self.gemm.weight
        b = self.gemm.bias
        assert x.is_cuda and x.dim() == 2
        assert x.dtype == torch.float32 and w.dtype == torch.float32
        assert self.max_dim in (0, 1, -1, -2)
        M, K = x.shape
        N = w.shape[0]
        assert K == w.shape[1] and M > 0 and N > 0 and K > 0
        dev = x.device

        if self.max_dim in (0, -2):
            v = torch.amax(self.gemm(x), dim=0).contiguous()
            out = torch.empty((1, N), device=dev, dtype=x.dtype)
            _center_gelu[((N + 1023) // 1024,)](v, out, N, BLOCK=1024)
            return out

        x = x.contiguous()
        w = w.contiguous()
        b = b.contiguous()
        nw = N * K
        nx = M * K
        assert nw < 2**31 - 65536 and nx < 2**31 - 65536

        key = (dev.index, torch.cuda.current_stream(dev).cuda_stream)
        sync = self._sync.get(key)
        if sync is None:
            sync = torch.zeros(32, device=dev, dtype=torch.int64)
            self._sync[key] = sync

        gw = (nw + 8191) // 8192
        gx = (nx + 8191) // 8192
        g = gw + gx + (N + 8191) // 8192
        finishers = min(32, (M + 3) // 4)
        out = torch.empty((M, 1), device=dev, dtype=x.dtype)
        _lib.scan_finish[g + finishers, 256](w, x, b, out, sync, M, N, K, gw, gx, g)
        return out
