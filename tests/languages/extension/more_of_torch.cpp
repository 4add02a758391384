// What the slim headers lack, and operators that are registered with torch.
#include <torch/extension.h>

using namespace torch::indexing;

torch::Tensor negated(torch::Tensor x, int64_t times);

torch::Tensor assembled(torch::Tensor x) {
  std::vector<float> numbers(2);
  std::iota(numbers.begin(), numbers.end(), 5);
  auto out = x.index({Slice(1, None, 2)}).clone();
  out.index_put_({0}, 9);
  return torch::cat({out, torch::from_blob(numbers.data(), {2}).to(x.device()),
                     torch::tensor({1.5}, x.options())});
}

TORCH_LIBRARY(harness_min_test, m) {
  m.def("negated(Tensor x, int times=1) -> Tensor");
  m.def("assembled(Tensor x) -> Tensor", assembled);
}
TORCH_LIBRARY_IMPL(harness_min_test, CUDA, m) { m.impl("negated", &negated); }
