// What extensions usually do. The tests hold the CPU runner and a GPU to the same results.
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <cublas_v2.h>
#include <torch/extension.h>

#define CHECK_INPUT(x) TORCH_CHECK(x.is_cuda() && x.is_contiguous(), #x " has sizes ", x.sizes())

template <typename scalar_t, int Step>
__global__ void __launch_bounds__(64)
    scale_kernel(const scalar_t* __restrict__ x, scalar_t* out, float by, int64_t n, int) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = std::max(float(x[i]), -std::numeric_limits<float>::infinity()) * by + Step;
}

torch::Tensor scale(torch::Tensor x, double by, int threads) {
  CHECK_INPUT(x);
  const at::cuda::OptionalCUDAGuard guard(device_of(x));
  auto out = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "scale", [&] {
    scale_kernel<scalar_t, 1>
        <<<(x.numel() >> 6) + 1, threads, 0, at::cuda::getCurrentCUDAStream()>>>(
            x.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), by, x.numel(), 0);
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return out;
}

using Matrix = torch::PackedTensorAccessor32<float, 2, torch::RestrictPtrTraits>;
__global__ void transpose_kernel(const Matrix x, Matrix out) {
  out[threadIdx.x][blockIdx.x] = x[blockIdx.x][threadIdx.x];
}

torch::Tensor transposed(const torch::Tensor& x) {
  auto out = torch::zeros({x.size(1), x.size(0)}, x.options());
  transpose_kernel<<<x.size(0), dim3(x.size(1))>>>(
      x.packed_accessor32<float, 2, torch::RestrictPtrTraits>(),
      out.packed_accessor32<float, 2, torch::RestrictPtrTraits>());
  return out;
}

__constant__ float weights[4];
__device__ int calls;
__global__ void weigh(const float* x, const float* bias, float* total) {
  extern __shared__ float parts[];
  parts[threadIdx.x] = x[threadIdx.x] * weights[threadIdx.x % 4] + (bias ? *bias : 0);
  __syncthreads();
  atomicAdd(total, parts[blockDim.x - 1 - threadIdx.x]);
  if (!threadIdx.x) ++calls;
}

// The weighted sum of all but the first element, and the number of calls so far.
std::tuple<double, int> weighed(torch::Tensor x, std::vector<float> by,
                                c10::optional<torch::Tensor> bias) {
  static float* total = nullptr;
  if (!total) cudaMalloc(&total, sizeof(float));
  cudaMemset(total, 0, sizeof(float));
  cudaMemcpyToSymbol(weights, by.data(), by.size() * sizeof(float));
  const int n = x.numel() - 1;
  weigh<<<1, n, n * sizeof(float)>>>(x.data_ptr<float>() + 1, bias ? bias->data_ptr<float>() : NULL,
                                     total);
  float sum;
  int count;
  cudaMemcpy(&sum, total, sizeof sum, cudaMemcpyDeviceToHost);
  cudaMemcpyFromSymbol(&count, calls, sizeof count);
  TORCH_CHECK(cudaDeviceSynchronize() == cudaSuccess, cudaGetErrorString(cudaGetLastError()));
  return {sum, count};
}

std::vector<torch::Tensor> by_torch(torch::Tensor x) {
  auto largest = std::get<0>(x.max(1, true));
  auto sizes = x.sizes().vec();
  sizes.back() = -1;
  auto doubled = x.clone().mul_(2);
  doubled[0] = 7;
  return {(x - largest).exp().sum({1}), 1 / x.view(sizes).to(torch::kFloat64),
          torch::cat({x, doubled}, 1), at::matmul(x, x.t()) * x.mean().item<float>(), x.var(1)};
}

torch::Tensor running_sum_on_the_host(torch::Tensor x) {
  auto copy = x.cpu();
  auto items = copy.accessor<float, 1>();
  for (int i = 1; i < items.size(0); ++i) items[i] += items[i - 1];
  copy.add_(1);
  items[0] = -items[0];
  TORCH_CHECK(!copy.is_cuda() && copy.device() != x.device());
  return copy.to(x.device());
}

torch::Tensor mixed(torch::Tensor x) { return x + torch::ones({x.size(0)}); }
float first(torch::Tensor x) { return x.data_ptr<float>()[0]; }

__global__ void shift(float* x, int by) { x[threadIdx.x] = x[threadIdx.x + by]; }
void shifted(torch::Tensor x, int by, int threads, int shared) {
  shift<<<1, threads, shared>>>(x.data_ptr<float>(), by);
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}
void allow_shared(int bytes) {
  cudaFuncSetAttribute(shift, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
}
void on_the_host() { shift<<<1, 1>>>(torch::zeros({4}).data_ptr<float>(), 0); }
void copy_bytes(torch::Tensor to, torch::Tensor from, int size) {
  cudaMemcpy(to.data_ptr(), from.data_ptr(), size, cudaMemcpyDeviceToDevice);
}

void with_cublas() {
  cublasHandle_t handle = nullptr;
  (void)handle;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("scale", &scale, "x * by + 1", py::arg("x"), py::arg("by") = 2.0, py::arg("threads") = 64);
  m.def("transposed", &transposed);
  m.def("weighed", &weighed);
  m.def("by_torch", &by_torch);
  m.def("running_sum_on_the_host", &running_sum_on_the_host);
  m.def("mixed", &mixed);
  m.def("first", &first);
  m.def("shifted", &shifted);
  m.def("allow_shared", &allow_shared);
  m.def("on_the_host", &on_the_host);
  m.def("copy_bytes", &copy_bytes);
  m.def("with_cublas", &with_cublas);
  m.def("size", [](torch::Tensor x, int64_t axis) { return x.size(axis); });
}
