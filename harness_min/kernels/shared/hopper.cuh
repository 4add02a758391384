// Hopper's instructions, each wrapped once: mbarriers, TMA, clusters and wgmma.
// The ladder in gemm/ introduces them one at a time. hopper.py has the options that find this file.
#pragma once
#include "wgmma.cuh"

__device__ inline unsigned shared_address(const void* p) { return __cvta_generic_to_shared(p); }

// The shuffle tells the compiler that all lanes agree, so it can use uniform registers.
__device__ inline int warp_number() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// True in one lane of a converged warp, the same each time.
__device__ inline bool elect_one() {
  unsigned elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

// ---- Warps and clusters ----

// Registers pass between the warpgroups of a block. It needs __launch_bounds__(threads, 1).
template <int COUNT>
__device__ inline void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(COUNT));
}
template <int COUNT>
__device__ inline void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(COUNT));
}

// Named barriers, 1 to 15, for some of a block's threads. Number 0 is __syncthreads's.
__device__ inline void sync_named(int name, int threads) {
  asm volatile("bar.sync %0, %1;" : : "r"(name), "r"(threads) : "memory");
}
__device__ inline void arrive_named(int name, int threads) {
  asm volatile("bar.arrive %0, %1;" : : "r"(name), "r"(threads) : "memory");
}

__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" : : : "memory");
}
// The same, where no thread has written anything that another block will read.
__device__ inline void sync_cluster_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" : : : "memory");
}

// The address of the same place in the shared memory of another block of the cluster.
__device__ inline unsigned address_in(int block, const void* place) {
  unsigned theirs;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(theirs) : "r"(shared_address(place)), "r"(block));
  return theirs;
}

__device__ inline float4 read_from(int block, const void* place) {
  float4 x;
  asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(x.x), "=f"(x.y), "=f"(x.z), "=f"(x.w)
               : "r"(address_in(block, place))
               : "memory");
  return x;
}

// ---- mbarriers ----

// A phase ends when enough threads have arrived and all the expected bytes are in. Then the next
// phase begins, so a waiter names the one it means by its parity. Phase -1 has always ended.
struct Barrier {
  uint64_t state;

  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
                 :
                 : "r"(shared_address(this)), "r"(arrivals)
                 : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" : : : "memory");
  }
  __device__ void arrive_and_expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :
                 : "r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];"
                 :
                 : "r"(shared_address(this))
                 : "memory");
  }
  // Arrive at this barrier's twin in a block of the cluster.
  __device__ void arrive_in(int block) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];"
                 :
                 : "r"(address_in(block, this))
                 : "memory");
  }
  __device__ bool has_ended(unsigned phase) {
    unsigned ended;
    asm volatile(
        "{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
        "selp.b32 %0, 1, 0, p;}"
        : "=r"(ended)
        : "r"(shared_address(this)), "r"(phase % 2)
        : "memory");
    return ended;
  }
  __device__ void wait(unsigned phase) {
#ifdef BOUNDED_WAITS  // for work on a kernel: a wait that would hang the GPU is an error instead
    if (has_ended(phase)) return;
    for (long long start = clock64(); !has_ended(phase);) {
      // About two seconds, which outlasts the turns of other processes on the same GPU. The store
      // faults. A trap would too, but ptxas then ignores setmaxnreg's larger budget, and spills.
      asm volatile("{.reg .pred p; setp.gt.s64 p, %0, 0xffffffff; @p st.global.u32 [%1], 0;}"
                   :
                   : "l"(clock64() - start), "l"(0ull));
    }
#else
    while (!has_ended(phase)) {}
#endif
  }
};

// Write to the same place in another block of the cluster. The bytes count at its twin of `done`.
__device__ inline void send_to(int block, void* place, float4 x, Barrier& done) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];"
      :
      : "r"(address_in(block, place)), "r"(address_in(block, &done)), "f"(x.x), "f"(x.y), "f"(x.z),
        "f"(x.w)
      : "memory");
}

// ---- TMA. Coordinates come in the tensor's own axis order, as the box of cuda.tensor_map does ----

// What L2 should do with the lines that a copy touches. These are createpolicy's encodings.
enum class Evict : uint64_t {
  NORMAL = 0x1000000000000000,
  FIRST = 0x12F0000000000000,  // read once
  LAST = 0x14F0000000000000,   // read again and again
};

// So that the first copy need not wait for its description.
__device__ inline void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" : : "l"(&map) : "memory");
}

// Start to copy a box into shared memory. What lies beyond the tensor arrives as zeros.
__device__ inline void load_box(void* to, const CUtensorMap& map, Barrier& done, int row, int col,
                                Evict policy = Evict::NORMAL) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%3, %4}], [%2], %5;"
      :
      : "r"(shared_address(to)), "l"(&map), "r"(shared_address(&done)), "r"(col), "r"(row),
        "l"(uint64_t(policy))
      : "memory");
}
__device__ inline void load_box(void* to, const CUtensorMap& map, Barrier& done, int plane, int row,
                                int col, Evict policy = Evict::NORMAL) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%3, %4, %5}], [%2], %6;"
      :
      : "r"(shared_address(to)), "l"(&map), "r"(shared_address(&done)), "r"(col), "r"(row),
        "r"(plane), "l"(uint64_t(policy))
      : "memory");
}
__device__ inline void load_box(void* to, const CUtensorMap& map, Barrier& done, int item, int plane,
                                int row, int col, Evict policy = Evict::NORMAL) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], %7;"
      :
      : "r"(shared_address(to)), "l"(&map), "r"(shared_address(&done)), "r"(col), "r"(row),
        "r"(plane), "r"(item), "l"(uint64_t(policy))
      : "memory");
}

// The box lands at the same place, and counts at the same barrier, in each block of the bit mask.
__device__ inline void multicast_box(void* to, const CUtensorMap& map, Barrier& done,
                                     uint16_t blocks, int row, int col,
                                     Evict policy = Evict::NORMAL) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster.L2::cache_hint [%0], [%1, {%3, %4}], [%2], %5, %6;"
      :
      : "r"(shared_address(to)), "l"(&map), "r"(shared_address(&done)), "r"(col), "r"(row),
        "h"(blocks), "l"(uint64_t(policy))
      : "memory");
}

// A plain run of bytes. Both addresses and the length are multiples of 16.
__device__ inline void load_bytes(void* to, const void* from, Barrier& done, int bytes,
                                  Evict policy = Evict::NORMAL) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1], %3, [%2], %4;"
      :
      : "r"(shared_address(to)), "l"(from), "r"(shared_address(&done)), "r"(bytes),
        "l"(uint64_t(policy))
      : "memory");
}

// Each thread that wrote shared memory calls this before TMA or wgmma reads what it wrote.
__device__ inline void fence_async() { asm volatile("fence.proxy.async.shared::cta;" : : : "memory"); }

// Start to copy a box out of shared memory. What lies beyond the tensor is dropped.
__device__ inline void store_box(const CUtensorMap& map, const void* from, int row, int col) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%2, %3}], [%1];"
               :
               : "l"(&map), "r"(shared_address(from)), "r"(col), "r"(row)
               : "memory");
}
__device__ inline void store_box(const CUtensorMap& map, const void* from, int item, int plane,
                                 int row, int col) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5}], [%1];"
               :
               : "l"(&map), "r"(shared_address(from)), "r"(col), "r"(row), "r"(plane), "r"(item)
               : "memory");
}

// The same, but the box is added to what is there, in the tensor's own type.
__device__ inline void add_box(const CUtensorMap& map, const void* from, int row, int col) {
  asm volatile("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {%2, %3}], [%1];"
               :
               : "l"(&map), "r"(shared_address(from)), "r"(col), "r"(row)
               : "memory");
}

// Close this thread's batch of stores.
__device__ inline void commit_stores() { asm volatile("cp.async.bulk.commit_group;" : : : "memory"); }

// Wait until all of this thread's batches but the latest PENDING have read their shared memory.
template <int PENDING>
__device__ inline void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" : : "n"(PENDING) : "memory");
}

// ---- Operands and results of wgmma ----

// Describe an operand whose rows are 128 bytes, under TMA's 128-byte swizzle, in a box aligned to
// 1,024 bytes. To move on by some bytes, add bytes / 16. `box_bytes` is the distance to the next 64
// columns, which only a transposed operand needs.
__device__ inline uint64_t describe(const void* start, int box_bytes = 16) {
  uint64_t address = (shared_address(start) & 0x3FFFF) / 16, eight_rows = 1024 / 16;
  return address | uint64_t(box_bytes / 16) << 16 | eight_rows << 32 | 1ull << 62;
}

// Round two sums to T, and pack them.
template <class T = bf16>
__device__ inline unsigned pair(float low, float high) {
  unsigned both;
  if constexpr (is_same<T, half>) {
    asm volatile("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  } else {
    asm volatile("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  }
  return both;
}

// Four 8 x 8 matrices of 16-bit values. Lanes 8i to 8i + 7 point at the rows of matrix i.
__device__ inline void load_matrices(unsigned* x, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : "r"(shared_address(row))
               : "memory");
}
template <bool TRANSPOSE = false>
__device__ inline void store_matrices(void* row, const unsigned* x) {
  if constexpr (TRANSPOSE) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(shared_address(row)), "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3])
                 : "memory");
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(shared_address(row)), "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3])
                 : "memory");
  }
}

__device__ inline float power_of_2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
