// wgmma, for every width. Four warps, a warpgroup, start
//     sum (64 x N) += a (64 x 32 bytes) * b (N x 32 bytes)^T
// and go on at once. N, a multiple of 8 up to 256, is twice the length of `sum`.
//
//     begin_products(sum);
//     wgmma<T, TRANSPOSE_B, TRANSPOSE_A>(sum, a, b, add);  // once or more
//     commit_products();
//     await_products<0>(sum);
//
// T is bf16, half or e4m3. `b` is a descriptor, and `a` is one or points to four registers.
// Without `add`, the product replaces the sum. An operand's rows run along k unless it is
// transposed, which e4m3 cannot be.
//
// Of a thread's sums, number i is in the warp's row lane / 4 + 8 * (i / 2 % 2), and in column
// 8 * (i / 4) + 2 * (lane % 4) + i % 2. Warp w of the four has rows 16 * w onwards.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

using bf16 = __nv_bfloat16;
struct e4m3 {
  uint8_t bits;
};

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

// No instruction: the compiler may just not move a use of these registers across this point.
template <int COUNT>
__device__ inline void pin(float (&x)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) asm volatile("" : "+f"(x[i]) : : "memory");
}
template <int COUNT>
__device__ inline void pin(unsigned (&x)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) asm volatile("" : "+r"(x[i]) : : "memory");
}
template <class T, int ROWS, int COUNT>
__device__ inline void pin(T (&x)[ROWS][COUNT]) {
#pragma unroll
  for (int i = 0; i < ROWS; ++i) pin(x[i]);
}

// Name the arrays of registers that ordinary code wrote and the products will use.
template <class... Arrays>
__device__ inline void begin_products(Arrays&... registers) {
  (pin(registers), ...);
  asm volatile("wgmma.fence.sync.aligned;" : : : "memory");
}

__device__ inline void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
}

// Wait for all batches but the latest PENDING. Naming the sums keeps any use of them after it.
template <int PENDING, class... Arrays>
__device__ inline void await_products(Arrays&... sums) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(PENDING) : "memory");
  (pin(sums), ...);
}

// The instruction names every register, and asm has no loops. So EACH_N(F, S) lists the sums of
// width N, as F(0) S(1) S(2)..., and the last table gives the numbers of the operands after them.
#define WGMMA_FOUR(S, a, b, c, d) S(a) S(b) S(c) S(d)
#define WGMMA_EACH_8(F, S) F(0) S(1) S(2) S(3)
#define WGMMA_EACH_16(F, S) WGMMA_EACH_8(F, S) WGMMA_FOUR(S, 4, 5, 6, 7)
#define WGMMA_EACH_24(F, S) WGMMA_EACH_16(F, S) WGMMA_FOUR(S, 8, 9, 10, 11)
#define WGMMA_EACH_32(F, S) WGMMA_EACH_24(F, S) WGMMA_FOUR(S, 12, 13, 14, 15)
#define WGMMA_EACH_40(F, S) WGMMA_EACH_32(F, S) WGMMA_FOUR(S, 16, 17, 18, 19)
#define WGMMA_EACH_48(F, S) WGMMA_EACH_40(F, S) WGMMA_FOUR(S, 20, 21, 22, 23)
#define WGMMA_EACH_56(F, S) WGMMA_EACH_48(F, S) WGMMA_FOUR(S, 24, 25, 26, 27)
#define WGMMA_EACH_64(F, S) WGMMA_EACH_56(F, S) WGMMA_FOUR(S, 28, 29, 30, 31)
#define WGMMA_EACH_72(F, S) WGMMA_EACH_64(F, S) WGMMA_FOUR(S, 32, 33, 34, 35)
#define WGMMA_EACH_80(F, S) WGMMA_EACH_72(F, S) WGMMA_FOUR(S, 36, 37, 38, 39)
#define WGMMA_EACH_88(F, S) WGMMA_EACH_80(F, S) WGMMA_FOUR(S, 40, 41, 42, 43)
#define WGMMA_EACH_96(F, S) WGMMA_EACH_88(F, S) WGMMA_FOUR(S, 44, 45, 46, 47)
#define WGMMA_EACH_104(F, S) WGMMA_EACH_96(F, S) WGMMA_FOUR(S, 48, 49, 50, 51)
#define WGMMA_EACH_112(F, S) WGMMA_EACH_104(F, S) WGMMA_FOUR(S, 52, 53, 54, 55)
#define WGMMA_EACH_120(F, S) WGMMA_EACH_112(F, S) WGMMA_FOUR(S, 56, 57, 58, 59)
#define WGMMA_EACH_128(F, S) WGMMA_EACH_120(F, S) WGMMA_FOUR(S, 60, 61, 62, 63)
#define WGMMA_EACH_136(F, S) WGMMA_EACH_128(F, S) WGMMA_FOUR(S, 64, 65, 66, 67)
#define WGMMA_EACH_144(F, S) WGMMA_EACH_136(F, S) WGMMA_FOUR(S, 68, 69, 70, 71)
#define WGMMA_EACH_152(F, S) WGMMA_EACH_144(F, S) WGMMA_FOUR(S, 72, 73, 74, 75)
#define WGMMA_EACH_160(F, S) WGMMA_EACH_152(F, S) WGMMA_FOUR(S, 76, 77, 78, 79)
#define WGMMA_EACH_168(F, S) WGMMA_EACH_160(F, S) WGMMA_FOUR(S, 80, 81, 82, 83)
#define WGMMA_EACH_176(F, S) WGMMA_EACH_168(F, S) WGMMA_FOUR(S, 84, 85, 86, 87)
#define WGMMA_EACH_184(F, S) WGMMA_EACH_176(F, S) WGMMA_FOUR(S, 88, 89, 90, 91)
#define WGMMA_EACH_192(F, S) WGMMA_EACH_184(F, S) WGMMA_FOUR(S, 92, 93, 94, 95)
#define WGMMA_EACH_200(F, S) WGMMA_EACH_192(F, S) WGMMA_FOUR(S, 96, 97, 98, 99)
#define WGMMA_EACH_208(F, S) WGMMA_EACH_200(F, S) WGMMA_FOUR(S, 100, 101, 102, 103)
#define WGMMA_EACH_216(F, S) WGMMA_EACH_208(F, S) WGMMA_FOUR(S, 104, 105, 106, 107)
#define WGMMA_EACH_224(F, S) WGMMA_EACH_216(F, S) WGMMA_FOUR(S, 108, 109, 110, 111)
#define WGMMA_EACH_232(F, S) WGMMA_EACH_224(F, S) WGMMA_FOUR(S, 112, 113, 114, 115)
#define WGMMA_EACH_240(F, S) WGMMA_EACH_232(F, S) WGMMA_FOUR(S, 116, 117, 118, 119)
#define WGMMA_EACH_248(F, S) WGMMA_EACH_240(F, S) WGMMA_FOUR(S, 120, 121, 122, 123)
#define WGMMA_EACH_256(F, S) WGMMA_EACH_248(F, S) WGMMA_FOUR(S, 124, 125, 126, 127)

#define WGMMA_FIRST_NAME(i) "%" #i
#define WGMMA_NEXT_NAME(i) ", %" #i
#define WGMMA_FIRST_SUM(i) "+f"(sum[i])
#define WGMMA_NEXT_SUM(i) , "+f"(sum[i])
#define WGMMA_ASM(N, TYPES, ADD, OPERANDS, ...)                                                    \
  asm volatile("{.reg .pred add; setp.ne.b32 add, %" #ADD ", 0;"                                   \
               "wgmma.mma_async.sync.aligned.m64n" #N TYPES " {"                                   \
               WGMMA_EACH_##N(WGMMA_FIRST_NAME, WGMMA_NEXT_NAME) "}, " OPERANDS ";}"               \
               : WGMMA_EACH_##N(WGMMA_FIRST_SUM, WGMMA_NEXT_SUM)                                   \
               : "r"(int(add)), "l"(b), "n"(int(TRANSPOSE_B)), __VA_ARGS__)
#define WGMMA_BY_TYPE(N, ADD, OPERANDS, TRANSPOSES, ...)                                           \
  if constexpr (is_same<T, bf16>) {                                                                \
    WGMMA_ASM(N, "k16.f32.bf16.bf16", ADD, OPERANDS ", add, 1, 1, " TRANSPOSES, __VA_ARGS__);      \
  } else if constexpr (is_same<T, half>) {                                                         \
    WGMMA_ASM(N, "k16.f32.f16.f16", ADD, OPERANDS ", add, 1, 1, " TRANSPOSES, __VA_ARGS__);        \
  } else {                                                                                         \
    static_assert(is_same<T, e4m3> && !TRANSPOSE_B && !TRANSPOSE_A);                               \
    WGMMA_ASM(N, "k32.f32.e4m3.e4m3", ADD, OPERANDS ", add, 1, 1", __VA_ARGS__);                   \
  }
#define WGMMA(N, ADD, B, TB, A0, A1, A2, A3)                                                       \
  template <class T = bf16, bool TRANSPOSE_B = false, bool TRANSPOSE_A = false>                    \
  __device__ inline void wgmma(float (&sum)[N / 2], uint64_t a, uint64_t b, bool add = true) {     \
    WGMMA_BY_TYPE(N, ADD, "%" #A0 ", %" #B, "%" #A1 ", %" #TB, "l"(a), "n"(int(TRANSPOSE_A)))      \
  }                                                                                                \
  template <class T = bf16, bool TRANSPOSE_B = false>                                              \
  __device__ inline void wgmma(float (&sum)[N / 2], const unsigned* a, uint64_t b,                 \
                               bool add = true) {                                                  \
    constexpr bool TRANSPOSE_A = false;                                                            \
    WGMMA_BY_TYPE(N, ADD, "{%" #A0 ", %" #A1 ", %" #A2 ", %" #A3 "}, %" #B, "%" #TB,               \
                  "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))                                      \
  }

WGMMA(8, 4, 5, 6, 7, 8, 9, 10)
WGMMA(16, 8, 9, 10, 11, 12, 13, 14)
WGMMA(24, 12, 13, 14, 15, 16, 17, 18)
WGMMA(32, 16, 17, 18, 19, 20, 21, 22)
WGMMA(40, 20, 21, 22, 23, 24, 25, 26)
WGMMA(48, 24, 25, 26, 27, 28, 29, 30)
WGMMA(56, 28, 29, 30, 31, 32, 33, 34)
WGMMA(64, 32, 33, 34, 35, 36, 37, 38)
WGMMA(72, 36, 37, 38, 39, 40, 41, 42)
WGMMA(80, 40, 41, 42, 43, 44, 45, 46)
WGMMA(88, 44, 45, 46, 47, 48, 49, 50)
WGMMA(96, 48, 49, 50, 51, 52, 53, 54)
WGMMA(104, 52, 53, 54, 55, 56, 57, 58)
WGMMA(112, 56, 57, 58, 59, 60, 61, 62)
WGMMA(120, 60, 61, 62, 63, 64, 65, 66)
WGMMA(128, 64, 65, 66, 67, 68, 69, 70)
WGMMA(136, 68, 69, 70, 71, 72, 73, 74)
WGMMA(144, 72, 73, 74, 75, 76, 77, 78)
WGMMA(152, 76, 77, 78, 79, 80, 81, 82)
WGMMA(160, 80, 81, 82, 83, 84, 85, 86)
WGMMA(168, 84, 85, 86, 87, 88, 89, 90)
WGMMA(176, 88, 89, 90, 91, 92, 93, 94)
WGMMA(184, 92, 93, 94, 95, 96, 97, 98)
WGMMA(192, 96, 97, 98, 99, 100, 101, 102)
WGMMA(200, 100, 101, 102, 103, 104, 105, 106)
WGMMA(208, 104, 105, 106, 107, 108, 109, 110)
WGMMA(216, 108, 109, 110, 111, 112, 113, 114)
WGMMA(224, 112, 113, 114, 115, 116, 117, 118)
WGMMA(232, 116, 117, 118, 119, 120, 121, 122)
WGMMA(240, 120, 121, 122, 123, 124, 125, 126)
WGMMA(248, 124, 125, 126, 127, 128, 129, 130)
WGMMA(256, 128, 129, 130, 131, 132, 133, 134)
