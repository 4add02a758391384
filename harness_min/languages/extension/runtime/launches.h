// The rest of runtime_api.h. A launch goes to Python, which starts this program again to run it.
#pragma once

static cudaError_t done(const hm::Value&) { return cudaSuccess; }

cudaError_t cudaMalloc(void** pointer, size_t size) {
  *pointer = reinterpret_cast<void*>(ask("malloc", size).number);
  return cudaSuccess;
}
cudaError_t cudaFree(void* pointer) { return done(ask("free", intptr_t(pointer))); }
cudaError_t cudaMemset(void* to, int byte, size_t size) {
  return done(ask("memset", intptr_t(to), byte & 255, size));
}
cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  return done(ask("memcpy", intptr_t(to), intptr_t(from), size, int(kind)));
}

cudaDeviceProp* at::cuda::getCurrentDeviceProperties() {
  static cudaDeviceProp found = [] {
    auto number = [](const char* name) { return ask("property", name).number; };
    cudaDeviceProp p = {};
    snprintf(p.name, sizeof p.name, "%s", ask("property", "name").text.c_str());
    p.major = number("major"), p.minor = number("minor"), p.warpSize = number("warp_size");
    p.multiProcessorCount = number("multi_processor_count");
    p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] =
        number("max_threads_per_block");
    p.maxThreadsPerMultiProcessor = number("max_threads_per_multi_processor");
    p.regsPerBlock = p.regsPerMultiprocessor = number("regs_per_multiprocessor");
    p.sharedMemPerBlock = number("shared_memory_per_block");
    p.sharedMemPerBlockOptin = number("shared_memory_per_block_optin");
    p.sharedMemPerMultiprocessor = number("shared_memory_per_multiprocessor");
    p.l2CacheSize = number("L2_cache_size"), p.totalGlobalMem = number("total_memory");
    p.maxThreadsDim[2] = 64, p.maxBlocksPerMultiProcessor = 32, p.totalConstMem = 64 << 10;
    p.maxGridSize[0] = INT_MAX, p.maxGridSize[1] = p.maxGridSize[2] = 65535;
    return p;
  }();
  return &found;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  *properties = *at::cuda::getCurrentDeviceProperties();
  return cudaSetDevice(index);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int index) {
  const cudaDeviceProp& properties = *at::cuda::getCurrentDeviceProperties();
#define MEMBER(name, member) attribute == cudaDevAttr##name ? int(properties.member):
  *value = HM_DEVICE_ATTRIBUTES(MEMBER) 0;
  return cudaSetDevice(index);
}

namespace hm {

int blocks_per_multiprocessor(int threads, size_t shared_bytes) {
  const cudaDeviceProp& gpu = *at::cuda::getCurrentDeviceProperties();
  const int by_shared = gpu.sharedMemPerMultiprocessor / max(shared_bytes, size_t(1));
  const int by_threads = gpu.maxThreadsPerMultiProcessor / max(threads, 1);
  return min(gpu.maxBlocksPerMultiProcessor, min(by_shared, by_threads));
}

static std::array<int64_t, 2> variable_at(const void* symbol, size_t offset) {
  long long inside = 0;
  const int number = hm_variable_at(symbol, &inside);
  return {number, int64_t(inside + offset)};
}
cudaError_t copy_to_symbol(const void* symbol, size_t offset, const void* from, size_t size) {
  return done(ask("to_symbol", variable_at(symbol, offset), intptr_t(from), size));
}
cudaError_t copy_from_symbol(void* to, const void* symbol, size_t offset, size_t size) {
  return done(ask("from_symbol", variable_at(symbol, offset), intptr_t(to), size));
}

// Each process has the program at another address, so code is named by its distance from here.
static int64_t distance_to(const void* code) { return intptr_t(code) - intptr_t(&launch); }

struct Launch {
  const char *kernel, *parameters;
  int64_t inside;  // a place in the code of the kernel's own function
  int place;
  std::vector<std::string> arguments;
  std::vector<int64_t> pointee_sizes;
};
static std::optional<Launch> prepared;

static void require_launched() {
  if (!prepared) return;
  const std::string text = prepared->kernel + std::string(" is called without <<<...>>>");
  hm_host->stop("not_compilable", text.c_str(), prepared->place);
}

void prepare_launch(const char* kernel, const char* parameters, Unpacker unpack, void (*body)(),
                    const Argument* arguments, int count) {
  if (hm_in_kernel()) hm_stop("unsupported", "a launch from inside a kernel");
  require_launched();
  const int64_t entry[] = {distance_to((void*)unpack), distance_to((void*)body)};
  prepared = {kernel, parameters, distance_to(__builtin_return_address(0)), hm_last_place()};
  prepared->arguments.emplace_back(reinterpret_cast<const char*>(entry), sizeof entry);
  for (const Argument* argument = arguments; argument < arguments + count; ++argument) {
    prepared->arguments.emplace_back(static_cast<const char*>(argument->bytes), argument->size);
    prepared->pointee_sizes.push_back(argument->pointee_size);
  }
}

// The kernels that may have over 48 KB of dynamic shared memory, by where their code starts.
static std::vector<std::pair<const void*, int>> allowances;

cudaError_t allow_shared(const void* kernel, int bytes) {
  allowances.emplace_back(kernel, bytes);
  return cudaSuccess;
}

void launch(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t) {
  if (!prepared) hm_stop("not_compilable", "<<<...>>> follows a function that is not __global__");
  const Launch ready = *std::exchange(prepared, std::nullopt);
  std::optional<int> allowed;
  void* function = _Unwind_FindEnclosingFunction(reinterpret_cast<char*>(&launch) + ready.inside);
  for (const auto& [kernel, bytes] : allowances) {
    if (kernel == function || !function) allowed = bytes;
  }
  std::vector<Bytes> arguments;
  for (const std::string& bytes : ready.arguments)
    arguments.push_back({bytes.data(), bytes.size()});
  ask("launch", ready.kernel, ready.parameters, std::array{grid.x, grid.y, grid.z},
      std::array{block.x, block.y, block.z}, shared_bytes, allowed, arguments, ready.pointee_sizes);
}

static void run_kernel(char** arguments) {
  const int64_t* entry = reinterpret_cast<int64_t*>(arguments[0]);
  auto at = [](int64_t distance) { return intptr_t(&launch) + distance; };
  reinterpret_cast<Unpacker>(at(entry[0]))(reinterpret_cast<void (*)()>(at(entry[1])),
                                           arguments + 1);
}

}  // namespace hm

const hm::Entry hm_entries[] = {{hm::run_kernel, nullptr}};
