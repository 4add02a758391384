// Every load and store of the kernel comes here first. The kernel is compiled for ThreadSanitizer
// and for the alignment sanitizer, and these hooks stand in for their libraries.
#pragma once

#define CALLER Address(__builtin_return_address(0))

constexpr u64 kStaticSharedLimit = 48 << 10, kSharedLimit = 227 << 10;
constexpr u64 kImageReach = 64 << 20, kPollsPerTurn = 32, kMaxIdlePolls = 2000000;
constexpr u32 kMaxRereads = 20000;

static Address last_pc;  // near where the kernel is, should it crash
static bool in_atomic;

// A thread that read unwritten shared memory may now be following garbage. Report the cause.
static void abandon_if_misled() {
  if (!unwritten.region) return;
  abandoned = true;
  suspend(kAtBarrier, 0);  // for good: release_barrier ends the launch
}

static void count_shared(const Region* region, Address pc) {
  static u64 fixed;
  if (region != dynamic_shared()) fixed += region->size;
  if (fixed > kStaticSharedLimit) stop("static_shared", pc, "\"size\":%llu", fixed);
  u64 total = fixed + dynamic_shared()->size;
  if (total > kSharedLimit) stop("shared", pc, "\"size\":%llu", total);
}

// Locals and the program's own data, such as threadIdx and string literals, are not checked.
static inline bool is_private(Address address) {
  if (current && region_near(address)) return false;
  return address - Address(&hm_thread) + kImageReach < 2 * kImageReach || !current ||
         address - Address(current->fiber->stack) < kStackBytes;
}

// A loop that waits on a plain variable is a race, which shows once the writer has had a turn.
static void notice_waiting(Address address, Address pc) {
  current->rereads = address == current->last_read ? current->rereads + 1 : 1;
  current->last_read = address;
  if (current->rereads % kMaxRereads == 0) suspend(kPolling, pc);
}

// `width` is that of the instructions which a GPU would use for the `size` bytes.
__attribute__((noinline)) static void touch(Address address, u64 size, u32 width, Kind kind,
                                            bool reads, Address pc) {
  ++work;
  if (kind >= kWrite) settle_overwrite();
  if (kind == kRead) notice_waiting(address, pc);
  Region* region = region_near(address);
  if (!region) {
    abandon_if_misled();
    stop("wild", pc, "\"address\":%llu,\"size\":%llu,\"kind\":%d", u64(address), size, kind);
  }
  if (size > region->size || address - Address(region->start) > region->size - size) {
    abandon_if_misled();
    stop("bounds", pc, "%s,\"kind\":%d", describe(region, address, size), kind);
  }
  if (region->space == kConstant) return;
  if (region->space == kShared && !region->cells) count_shared(region, pc);
  if (kind == kRead || kind == kWrite) current->polls = idle_polls = 0;
  current->returned = false;
  const u32 site = site_at(pc);
  check_order(region, address, size, kind, reads, site);
  if (modelling && kind < kAtomic) {
    for (u32 part = 0; part < size / width; ++part) {
      add_to_request(site, part, region->space, kind >= kWrite, address + part * width, width);
    }
  }
}

static inline void plain(const void* pointer, u64 size, u32 width, Kind kind, Address pc) {
  last_pc = pc;
  if (size && !is_private(Address(pointer))) {
    touch(Address(pointer), size, width, kind, kind == kRead, pc);
  }
}

// A thread that keeps reading while nothing changes is waiting for another: let the others run.
static void poll(Address pc) {
  if (++idle_polls > kMaxIdlePolls) {
    report_unwritten();
    stop("spin", pc, "\"polls\":%llu", idle_polls);
  }
  if (++current->polls % kPollsPerTurn == 0 && idle_polls >= kPollsPerTurn) suspend(kPolling, pc);
}

// Lanes take turns at each volatile access, as warp-synchronous code expects.
static void in_step(const void* pointer, u64 size, Kind kind, Address pc) {
  if (is_private(Address(pointer))) return;
  if (kind == kVolatileRead) {
    poll(pc);
  } else {
    current->polls = idle_polls = 0;
  }
  suspend(kReady, pc);
  touch(Address(pointer), size, size, kind, kind == kVolatileRead, pc);
}

static u32 widest(const void* pointer, u64 size, u32 limit) {
  return 1u << __builtin_ctzll(Address(pointer) | size | limit);
}

static void require_aligned(Address address, u64 alignment, Address pc) {
  const Region* region = region_near(address);
  if (!region || address % alignment == 0) return;
  abandon_if_misled();
  stop("misaligned", pc, "%s,\"excess\":%llu", describe(region, address, alignment),
       address % alignment);
}

struct TypeCheck {  // the sanitizer's record of one check
  const char* file;
  u32 line, column;
  const void* type;
  unsigned char log_alignment, kind;
};

extern "C" {

#define HOOKS(n)                                                                            \
  void __tsan_read##n(void* p) { plain(p, n, n, kRead, CALLER); }                           \
  void __tsan_write##n(void* p) { plain(p, n, n, kWrite, CALLER); }                         \
  void __tsan_unaligned_read##n(void* p) { plain(p, n, widest(p, n, 4), kRead, CALLER); }   \
  void __tsan_unaligned_write##n(void* p) { plain(p, n, widest(p, n, 4), kWrite, CALLER); } \
  void __tsan_volatile_read##n(void* p) { in_step(p, n, kVolatileRead, CALLER); }           \
  void __tsan_volatile_write##n(void* p) { in_step(p, n, kVolatileWrite, CALLER); }
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)

// g++ comes here for a struct that is oddly sized, loosely aligned or over 16 bytes.
void __tsan_read_range(void* p, size_t n) {
  plain(p, n, widest(p, n, n > 16 ? 16 : 4), kRead, CALLER);
}
void __tsan_write_range(void* p, size_t n) {
  plain(p, n, widest(p, n, n > 16 ? 16 : 4), kWrite, CALLER);
}

// clang++ comes here for every struct, by way of assembly.py.
void hm_copy(void* to, const void* from, u64 n, u32 to_alignment, u32 from_alignment) {
  const u32 load = widest(nullptr, n | from_alignment, 16);
  const u32 store = widest(nullptr, n | to_alignment, 16);
  require_aligned(Address(from), load, CALLER);
  require_aligned(Address(to), store, CALLER);
  plain(from, n, load, kRead, CALLER);
  plain(to, n, store, kWrite, CALLER);
  memmove(to, from, n);
}

void* __tsan_memcpy(void* to, const void* from, size_t n) {
  plain(from, n, widest(from, n, 16), kRead, CALLER);
  plain(to, n, widest(to, n, 16), kWrite, CALLER);
  return memmove(to, from, n);
}

void* __tsan_memset(void* to, int byte, size_t n) {
  plain(to, n, widest(to, n, 16), kWrite, CALLER);
  return memset(to, byte, n);
}

// The standard library counts references with these, in host code, which has one thread here.
#define COUNTER(bits)                                                                          \
  int##bits##_t __tsan_atomic##bits##_load(const int##bits##_t* p, int) { return *p; }         \
  void __tsan_atomic##bits##_store(int##bits##_t* p, int##bits##_t value, int) { *p = value; } \
  int##bits##_t __tsan_atomic##bits##_fetch_add(int##bits##_t* p, int##bits##_t n, int) {      \
    return (*p += n) - n;                                                                      \
  }
COUNTER(8)
COUNTER(32)
COUNTER(64)

void __tsan_init() {}
void __tsan_vptr_read(void*) {}
void __tsan_vptr_update(void*, void*) {}
void __tsan_func_exit() {}

// A frame may be large enough to step over the unmapped gap below its stack.
void __tsan_func_entry(void*) {
  if (current && Address(__builtin_frame_address(0)) < Address(current->fiber->stack)) {
    stop("stack", CALLER, "\"size\":%llu", kStackBytes);
  }
}

void __ubsan_handle_type_mismatch_v1(const TypeCheck* check, Address address) {
  require_aligned(address, 1u << (check->log_alignment < 4 ? check->log_alignment : 4), CALLER);
}
void __ubsan_handle_alignment_assumption(void*, Address, Address, Address) {}

// Called at the top of every basic block.
void __sanitizer_cov_trace_pc() {
  if (lockstep && current && !in_atomic) suspend(kReady, CALLER);
}

void hm_atomic_begin(Atomic atomic, const void* pointer, void* old, u64 size) {
  const Address address = Address(pointer), pc = CALLER;
  poll(pc);
  if (!is_private(address)) {
    require_aligned(address, size, pc);
    bool peeked = atomic == kCompare || (atomic == kExtremum && hm_space_of(pointer) == kGlobal);
    touch(address, size, size, peeked ? kPeekedAtomic : kAtomic, atomic != kExchange, pc);
  }
  memcpy(old, pointer, size);
  in_atomic = true;
}

void hm_atomic_end(void* pointer, const void* value, u64 size) {
  if (memcmp(pointer, value, size)) current->polls = idle_polls = 0;
  memcpy(pointer, value, size);
  in_atomic = false;
}
}
