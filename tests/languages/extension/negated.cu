#include <ATen/ATen.h>

static __global__ void negate(float* x) { x[threadIdx.x] *= -1; }

at::Tensor negated(at::Tensor x, int64_t times) {
  auto out = x.clone();
  while (times--) negate<<<1, out.numel()>>>(out.data_ptr<float>());
  return out;
}
