// What NVRTC gives every source without an #include, for the host's compiler.
// __global__, __device__, __shared__, __constant__ and __launch_bounds__ are left to rewrite.py.
#pragma once

#include "abi.h"

#define __noinline__
#define __grid_constant__
#define __forceinline__ inline
#define __maxnreg__(registers)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)
#define assert(condition) ((condition) ? (void)0 : hm_stop("assert", #condition))
#define printf hm_printf

#define HM_QUOTE(text) #text
#define HM_EXPAND(text) HM_QUOTE(text)
#define HM_SYMBOL(name) HM_EXPAND(__USER_LABEL_PREFIX__) #name

#ifndef HM_HAS_C_LIBRARY
#define __CUDACC__ 1
#define __CUDA_ARCH__ 900
#include "c_library.h"
#endif

namespace hm {

template <class T>
struct Same {
  using type = T;
};
// A parameter of this type is converted to T, and takes no part in deducing it.
template <class T>
using Like = typename Same<T>::type;

template <class To, class From>
HM_INLINE To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class T>
struct Row : Same<T> {
  static constexpr u64 size = 0;
};
template <class T, size_t N>
struct Row<T[N]> : Same<T> {
  static constexpr u64 size = sizeof(T);
};
template <class T, class Second = Row<typename Row<T>::type>>
constexpr Shape shape_of = {sizeof(T),
                            {Row<T>::size, Second::size, Row<typename Second::type>::size}};

template <class T>
T& relocated(Space space, const char* name, T& initial) {
  return *static_cast<T*>(hm_variable(space, name, shape_of<T>, &initial));
}

template <int... I>
struct Positions {};
template <int N, int... I>
struct Count : Count<N - 1, N - 1, I...> {};
template <int... I>
struct Count<0, I...> : Positions<I...> {};

// Python reads a kernel's parameter types from the mangled name of this function.
template <int Number, class Kernel>
__attribute__((used)) void signature() {}

template <int Number, auto Kernel>
struct Launcher;
template <int Number, class... Parameters, void (*Kernel)(Parameters...)>
struct Launcher<Number, Kernel> {
  static constexpr u64 sizes[] = {sizeof(Parameters)..., 0};

  template <int... I>
  static void unpack(char** arguments, Positions<I...>) {
    Kernel(*reinterpret_cast<Parameters*>(arguments[I])...);
  }
  static void call(char** arguments) {
    signature<Number, void (*)(Parameters...)>();
    unpack(arguments, Count<sizeof...(Parameters)>());
  }
};

}  // namespace hm

#include "vectors.h"

extern const uint3 threadIdx __asm__(HM_SYMBOL(hm_thread));
extern const uint3 blockIdx __asm__(HM_SYMBOL(hm_block));
extern const dim3 blockDim __asm__(HM_SYMBOL(hm_block_size));
extern const dim3 gridDim __asm__(HM_SYMBOL(hm_grid_size));
constexpr int warpSize = 32;

#include "arithmetic.h"
#include "atomics.h"
#include "warp.h"

HM_INLINE void __trap() { hm_stop("assert", "__trap()"); }
HM_INLINE void __nanosleep(unsigned) {}
HM_INLINE long long clock64() { return hm_clock(); }
HM_INLINE unsigned __isGlobal(const void* p) { return hm_space_of(p) == hm::kGlobal; }
HM_INLINE unsigned __isShared(const void* p) { return hm_space_of(p) == hm::kShared; }

// Cache hints change nothing here.
#define HM_LOAD(name)            \
  template <class T>             \
  HM_INLINE T name(const T* p) { \
    T value = *p;                \
    return value;                \
  }
#define HM_STORE(name)                           \
  template <class T>                             \
  HM_INLINE void name(T* p, hm::Like<T> value) { \
    *p = value;                                  \
  }
// clang-format off
HM_LOAD(__ldg) HM_LOAD(__ldca) HM_LOAD(__ldcg) HM_LOAD(__ldcs) HM_LOAD(__ldlu) HM_LOAD(__ldcv)
HM_STORE(__stwb) HM_STORE(__stcg) HM_STORE(__stcs) HM_STORE(__stwt)
    // clang-format on
