// ATen/cuda/Atomic.cuh: atomic additions for torch's own types.
#pragma once

#include "runtime_api.h"
#include "tensor.h"

HM_ATOMIC_AS(atomicAdd, hm::kUpdate, at::Half, old + value)
HM_ATOMIC_AS(atomicAdd, hm::kUpdate, at::BFloat16, old + value)
HM_ATOMIC_AS(atomicAdd, hm::kUpdate, int64_t, old + value)

template <class T>
HM_INLINE T gpuAtomicAdd(T* address, hm::Like<T> value) {
  return atomicAdd(address, value);
}
template <class T>
HM_INLINE void gpuAtomicAddNoReturn(T* address, hm::Like<T> value) {
  atomicAdd(address, value);
}
