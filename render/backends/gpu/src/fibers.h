// The threads of one CUDA block, as fibers on one host thread. Each runs until it must wait for others.
#pragma once

#include <cstdint>

// To ThreadSanitizer each fiber is a thread, ordered against the others only by __syncthreads and the block's ends. So
// it reports races as a card could meet them. The emulator's own state is hidden from it.
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define UNWATCHED __attribute__((no_sanitize("thread"), noinline))
#else
#define UNWATCHED
#endif

namespace emulator {

constexpr unsigned kWarp = 32, kMostThreads = 1024, kHost = kMostThreads;
constexpr int kStackBytes = 1 << 16;

// Pushes the registers that a call must keep, saves the stack pointer, and pops those of another stack.
extern "C" void emulator_switch(void** save, void* resume);

#if defined(__x86_64__)
constexpr int kFrameWords = 8, kReturnWord = 6;  // with one spare word, which aligns the stack as a call would
asm(R"(.pushsection .text
.globl emulator_switch
.hidden emulator_switch
emulator_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi); mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
.popsection)");
#elif defined(__aarch64__)
constexpr int kFrameWords = 20, kReturnWord = 11;
asm(R"(.pushsection .text
.balign 4
.globl emulator_switch
.hidden emulator_switch
emulator_switch:
  sub sp, sp, #160
  stp x19, x20, [sp, #0]; stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]
  stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]
  stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
  mov x2, sp; str x2, [x0]; mov sp, x1
  ldp x19, x20, [sp, #0]; ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]
  ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]
  ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
  add sp, sp, #160
  ret
.popsection)");
#else
#error "The emulator switches fibers on x86-64 and aarch64 only."
#endif

struct Barrier {
  unsigned arrived, round;
};

// Stacks are a cache line more than a power of two apart, or their tops would all share one set of the cache.
alignas(64) static char stacks[kMostThreads][kStackBytes + 64];
static void* resume_at[kMostThreads + 1];
static unsigned running = kHost, threads, finished;
static bool backwards;
static void (*entry)();

#ifdef __SANITIZE_THREAD__
static void* watched[kMostThreads + 1];
inline void publish(void* event) { __tsan_release(event); }
inline void observe(void* event) { __tsan_acquire(event); }
#else
inline void publish(void*) {}
inline void observe(void*) {}
#endif

UNWATCHED inline void switch_to(unsigned next) {
  const unsigned from = running;
  running = next;
#ifdef __SANITIZE_THREAD__
  if (from == kHost) watched[kHost] = __tsan_get_current_fiber();
  if (!watched[next]) watched[next] = __tsan_create_fiber(0);
  __tsan_switch_to_fiber(watched[next], __tsan_switch_to_fiber_no_sync);
#endif
  emulator_switch(&resume_at[from], resume_at[next]);
}

// Runs the next thread among the `ring` neighbours: those of the warp, or of the block.
UNWATCHED inline void yield(unsigned ring) {
  const unsigned first = running / ring * ring;
  const unsigned next = first + (running + (backwards ? ring - 1 : 1)) % ring;
  switch_to(next);
}

UNWATCHED inline void wait(Barrier& barrier, unsigned size) {
  const unsigned round = barrier.round;
  if (++barrier.arrived == size) {
    barrier.arrived = 0;
    ++barrier.round;
  }
  while (barrier.round == round) yield(size);
}

UNWATCHED inline void fiber() {
  observe(&entry);
  entry();
  publish(&finished);
  if (++finished == threads) switch_to(kHost);
  for (;;) yield(threads);
}

// Calls `body` in each of `count` threads.
UNWATCHED inline void run_block(unsigned count, void (*body)()) {
  threads = count;
  entry = body;
  finished = 0;
  for (unsigned t = 0; t < threads; ++t) {
    void** const frame = reinterpret_cast<void**>(stacks[t] + kStackBytes) - kFrameWords;
    frame[kReturnWord] = reinterpret_cast<void*>(fiber);
    resume_at[t] = frame;
  }
  publish(&entry);
  switch_to(backwards ? threads - 1 : 0);
  observe(&finished);
}

}  // namespace emulator
