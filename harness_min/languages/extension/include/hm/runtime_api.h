// CUDA's runtime API, for one GPU with one stream, on which all work is done when it is issued.
// A call that would fail ends the extension's function with Python's error, so none returns one.
#pragma once

#include "messages.h"

#define HM_HAS_C_LIBRARY
#include "device.h"
#undef __noinline__  // the standard library spells an attribute so; launch_syntax.py erases the
                     // rest
namespace std {
using ::hm_printf;
}

#ifndef __CUDACC__
#define __host__
#define __device__
#define __global__
#endif
#define CUDA_VERSION HM_CUDA_VERSION
#define CUDART_VERSION HM_CUDA_VERSION

enum cudaError {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
};
using cudaError_t = cudaError;
using cudaStream_t = struct CUstream_st*;
#define cudaStreamDefault 0
#define cudaStreamLegacy cudaStream_t(0)

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t error) { return error ? "an error" : "no error"; }
inline const char* cudaGetErrorName(cudaError_t error) {
  return error ? "cudaError" : "cudaSuccess";
}
inline cudaError_t cudaGetDevice(int* index) { return *index = 0, cudaSuccess; }
inline cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
inline cudaError_t cudaSetDevice(int index) { return index ? cudaErrorInvalidValue : cudaSuccess; }

// ---- Memory

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};

cudaError_t cudaMalloc(void** pointer, size_t size);
cudaError_t cudaFree(void* pointer);
cudaError_t cudaMemset(void* to, int byte, size_t size);
cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind);
namespace hm {
cudaError_t copy_to_symbol(const void* symbol, size_t offset, const void* from, size_t size);
cudaError_t copy_from_symbol(void* to, const void* symbol, size_t offset, size_t size);
}  // namespace hm

template <class T>
cudaError_t cudaMalloc(T** pointer, size_t size) {
  return cudaMalloc((void**)pointer, size);
}
template <class T>
cudaError_t cudaMallocAsync(T** pointer, size_t size, cudaStream_t) {
  return cudaMalloc(pointer, size);
}
inline cudaError_t cudaFreeAsync(void* pointer, cudaStream_t) { return cudaFree(pointer); }
inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t size, cudaStream_t = 0) {
  return cudaMemset(to, byte, size);
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                                   cudaStream_t = 0) {
  return cudaMemcpy(to, from, size, kind);
}
template <class T>
cudaError_t cudaMemcpyToSymbol(const T& symbol, const void* from, size_t size, size_t offset = 0,
                               cudaMemcpyKind = cudaMemcpyDefault, cudaStream_t = 0) {
  return hm::copy_to_symbol(&symbol, offset, from, size);
}
template <class T>
cudaError_t cudaMemcpyFromSymbol(void* to, const T& symbol, size_t size, size_t offset = 0,
                                 cudaMemcpyKind = cudaMemcpyDefault, cudaStream_t = 0) {
  return hm::copy_from_symbol(to, &symbol, offset, size);
}
#define cudaMemcpyToSymbolAsync cudaMemcpyToSymbol
#define cudaMemcpyFromSymbolAsync cudaMemcpyFromSymbol

// ---- The GPU, as backends/stand_in.py describes it

struct cudaDeviceProp {
  char name[256];
  int major, minor, multiProcessorCount, warpSize, maxThreadsPerBlock, maxThreadsPerMultiProcessor;
  int regsPerBlock, regsPerMultiprocessor, l2CacheSize, maxBlocksPerMultiProcessor;
  int maxThreadsDim[3], maxGridSize[3];
  size_t sharedMemPerBlock, sharedMemPerBlockOptin, sharedMemPerMultiprocessor;
  size_t totalGlobalMem, totalConstMem;
};
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index);

#define HM_DEVICE_ATTRIBUTES(_)                                                                  \
  _(MaxThreadsPerBlock, maxThreadsPerBlock)                                                      \
  _(WarpSize, warpSize) _(L2CacheSize, l2CacheSize) _(MultiProcessorCount, multiProcessorCount)  \
      _(MaxSharedMemoryPerBlock, sharedMemPerBlock)                                              \
          _(MaxSharedMemoryPerBlockOptin, sharedMemPerBlockOptin) _(MaxGridDimX, maxGridSize[0]) \
              _(MaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor)                    \
                  _(MaxGridDimY, maxGridSize[1])                                                 \
                      _(MaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor)                \
                          _(MaxGridDimZ, maxGridSize[2]) _(ComputeCapabilityMajor, major)        \
                              _(ComputeCapabilityMinor, minor)
#define HM_ATTRIBUTE_NAME(name, member) cudaDevAttr##name,
enum cudaDeviceAttr { HM_DEVICE_ATTRIBUTES(HM_ATTRIBUTE_NAME) };
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int index);

// ---- Launches. launch_syntax.py rewrites kernels and <<<...>>> into calls of these.

enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize,
  cudaFuncAttributePreferredSharedMemoryCarveout,
};
enum cudaSharedCarveout { cudaSharedmemCarveoutDefault = -1, cudaSharedmemCarveoutMaxShared = 100 };
enum cudaFuncCache {
  cudaFuncCachePreferNone,
  cudaFuncCachePreferShared,
  cudaFuncCachePreferL1,
  cudaFuncCachePreferEqual,
};

namespace hm {

struct Argument {
  const void* bytes;
  size_t size, pointee_size;  // the latter is 0 for what is no pointer
};
using Unpacker = void (*)(void (*body)(), char** arguments);

void prepare_launch(const char* kernel, const char* parameters, Unpacker unpack, void (*body)(),
                    const Argument* arguments, int count);
void launch(dim3 grid, dim3 block, size_t shared_bytes = 0, cudaStream_t = 0);
cudaError_t allow_shared(const void* kernel, int bytes);

template <class T>
constexpr size_t pointee_size = 0;
template <class T>
constexpr size_t pointee_size<T*> = sizeof(std::conditional_t<std::is_void_v<T>, char, T>);

template <class... P, int... I>
void call_body(void (*body)(), char** arguments, Positions<I...>) {
  reinterpret_cast<void (*)(P...)>(body)(*reinterpret_cast<P*>(arguments[I])...);
}
template <class... P>
void unpack(void (*body)(), char** arguments) {
  call_body<P...>(body, arguments, Count<sizeof...(P)>());
}
// Inlined, so that the runtime learns from its return address which kernel this is.
template <class... P>
HM_INLINE void kernel(const char* name, const char* parameters, void (*body)(P...),
                      Like<P>... values) {
  const Argument arguments[] = {{(const void*)&values, sizeof(P), pointee_size<P>}..., {}};
  prepare_launch(name, parameters, unpack<P...>, (void (*)())body, arguments, sizeof...(P));
}

}  // namespace hm

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  return hm::allow_shared((const void*)kernel, value);
}
template <class Kernel>
cudaError_t cudaFuncSetCacheConfig(Kernel*, cudaFuncCache) {
  return cudaSuccess;
}
inline cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return cudaSuccess; }

// Registers are not modelled, so only threads and dynamic shared memory limit occupancy.
namespace hm {
int blocks_per_multiprocessor(int threads, size_t shared_bytes);
}
template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel*, int threads,
                                                          size_t shared_bytes) {
  *blocks = hm::blocks_per_multiprocessor(threads, shared_bytes);
  return cudaSuccess;
}
