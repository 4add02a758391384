// The calls that a kernel's code makes into the runtime. Both sides include this file.
#pragma once

// Inlined even at -O0, so that each use is a call site of its own, on the user's line.
#ifdef __clang__
#define HM_INLINE __attribute__((always_inline, nodebug)) inline
#else
#define HM_INLINE __attribute__((always_inline)) inline
#endif

namespace hm {

using u32 = unsigned int;
using u64 = unsigned long long;

enum Space { kGlobal, kShared, kConstant };
enum Collective { kSync, kShuffle, kBallot, kMatch, kActive, kAdd, kMin, kMax, kAnd, kOr, kXor };
enum Atomic { kUpdate, kExchange, kCompare, kExtremum };

struct Index {
  u32 x, y, z;
};

struct Shape {
  u64 size;
  u64 strides[3];  // in bytes, for an array's first three indices; then 0
};

struct Entry {
  void (*call)(char** arguments);
  const u64* sizes;  // null where the launch comes from host code, which cannot get them wrong
};

// A program may hold host code too. Started with arguments, it then runs that instead of a kernel.
struct Host {
  int (*run)(char** arguments);
  void (*stop)(const char* kind, const char* text, int place);  // reports, and does not return
};

}  // namespace hm

extern "C" {
extern hm::Index hm_thread, hm_block, hm_block_size, hm_grid_size;
extern hm::u32 hm_lane;
extern const hm::Entry hm_entries[];
extern const hm::Host* hm_host;

bool hm_in_kernel();
int hm_last_place();
int hm_variable_at(const void* address, long long* offset);  // its number, or -1
void* hm_variable(hm::Space space, const char* name, hm::Shape shape, const volatile void* initial);
void* hm_dynamic_shared();
int hm_space_of(const volatile void* pointer);
void hm_launch_bounds(int threads, int blocks = 0, int cluster = 0);
void hm_returning();
[[noreturn]] void hm_stop(const char* kind, const char* text);

int hm_barrier(int predicate);  // returns how many threads gave a true predicate
hm::u64 hm_collective(hm::Collective op, hm::u32 mask, hm::u64 value, hm::u32 source_lane);
void hm_fence(bool whole_device);
void hm_atomic_begin(hm::Atomic kind, const void* address, void* old, hm::u64 size);
void hm_atomic_end(void* address, const void* value, hm::u64 size);

void* __tsan_memcpy(void* to, const void* from, __SIZE_TYPE__ size);
void* __tsan_memset(void* to, int byte, __SIZE_TYPE__ size);
int hm_printf(const char* format, ...);
long long hm_clock();

// 16-bit floats, by their number of fraction bits. `rounding` is one of "nzud", as in `_rn`.
unsigned short hm_narrow(double value, int fraction_bits, char rounding);
float hm_widen(unsigned short bits, int fraction_bits);
}
