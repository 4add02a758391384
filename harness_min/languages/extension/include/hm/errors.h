// TORCH_CHECK and its kin.
#pragma once

#include "messages.h"

namespace c10 {

class Error : public std::exception {
 public:
  explicit Error(std::string message, int64_t raised_in_python = -1);
  ~Error() override;
  const char* what() const noexcept override;
  const char* what_without_backtrace() const noexcept { return what(); }
  const std::string& msg() const { return message; }

  std::string message;
  int64_t raised_in_python;  // the number of Python's own exception, which is raised again
};

template <class... Parts>
std::string str(const Parts&... parts) {
  return hm::ask("join", parts...).text;
}

}  // namespace c10

namespace hm {

template <class... Parts>
[[noreturn]] void fail(const char* condition, const Parts&... parts) {
  if constexpr (sizeof...(parts) > 0) throw c10::Error(c10::str(parts...));
  throw c10::Error(c10::str("Expected ", condition, " to be true, but got false."));
}

}  // namespace hm

// As in torch, it is a whole statement, with or without a semicolon.
#define TORCH_CHECK(condition, ...)      \
  if (!(condition)) {                    \
    hm::fail(#condition, ##__VA_ARGS__); \
  }
#define TORCH_CHECK_VALUE TORCH_CHECK
#define TORCH_CHECK_TYPE TORCH_CHECK
#define TORCH_CHECK_INDEX TORCH_CHECK
#define TORCH_CHECK_NOT_IMPLEMENTED TORCH_CHECK
#define TORCH_INTERNAL_ASSERT TORCH_CHECK
#define AT_ASSERT(...)       \
  do {                       \
    TORCH_CHECK(__VA_ARGS__) \
  } while (0)
#define AT_ASSERTM AT_ASSERT
#define AT_ERROR(...) hm::fail("", __VA_ARGS__)
#define C10_THROW_ERROR(kind, message) hm::fail("", message)
#define TORCH_CHECK_EQ(a, b) TORCH_CHECK((a) == (b))
#define TORCH_CHECK_NE(a, b) TORCH_CHECK((a) != (b))
#define TORCH_CHECK_LE(a, b) TORCH_CHECK((a) <= (b))
#define TORCH_CHECK_LT(a, b) TORCH_CHECK((a) < (b))
#define TORCH_CHECK_GE(a, b) TORCH_CHECK((a) >= (b))
#define TORCH_CHECK_GT(a, b) TORCH_CHECK((a) > (b))
#define TORCH_WARN(...) fprintf(stderr, "Warning: %s\n", c10::str(__VA_ARGS__).c_str())
#define TORCH_WARN_ONCE TORCH_WARN

#define CUDA_KERNEL_ASSERT(condition) ((condition) ? (void)0 : hm_stop("assert", #condition))
#define C10_LIKELY(x) (x)
#define C10_UNLIKELY(x) (x)
#define C10_WARP_SIZE 32
#ifdef __CUDACC__
#define C10_HOST_DEVICE __host__ __device__
#define C10_DEVICE __device__
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#else
#define C10_HOST_DEVICE
#define C10_DEVICE
#endif
