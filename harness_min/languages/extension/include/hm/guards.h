// c10/cuda/CUDAGuard.h. There is one GPU, and so nothing to guard.
#pragma once

#include "streams.h"

namespace c10::cuda {

struct CUDAGuard {
  explicit CUDAGuard(DeviceIndex) {}
  explicit CUDAGuard(Device device) { TORCH_CHECK(device.is_cuda(), "CUDAGuard needs a GPU") }
};
struct OptionalCUDAGuard {
  OptionalCUDAGuard() {}
  explicit OptionalCUDAGuard(optional<Device>) {}
  explicit OptionalCUDAGuard(optional<DeviceIndex>) {}
};
struct CUDAStreamGuard {
  explicit CUDAStreamGuard(CUDAStream) {}
};

}  // namespace c10::cuda
