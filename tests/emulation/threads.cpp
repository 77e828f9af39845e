// A block's threads are fibers. They start by setcontext() and switch by _longjmp(), which makes no
// system call.

#include "emulation/threads.h"

#include <cuda_runtime.h>
#include <ucontext.h>

#include <csetjmp>
#include <memory>
#include <vector>

inline namespace emulated_runtime {

constinit thread_local dim3 blockIdx;
constinit thread_local dim3 threadIdx;

namespace {

enum class Stop { shuffle, barrier, end };

struct Fiber {
  std::jmp_buf place;
  std::vector<std::byte> stack = std::vector<std::byte>(32 << 10);
  Stop stop = Stop::end;
  Offer offered[2] = {};  ///< To exchanges, in turn: a lane may be one ahead of its neighbour.
  unsigned shuffles = 0;
};

struct Scheduler {
  std::jmp_buf place;
  std::array<Fiber*, 1024> fibers;
  const std::function<void()>* body = nullptr;
};

// The first has no constructor, which each use would have to check for.
constinit thread_local Scheduler scheduler{};
thread_local std::vector<std::unique_ptr<Fiber>> owned_fibers;

[[gnu::noinline]] void stop_at(Stop stop) {
  Fiber& own = *scheduler.fibers[threadIdx.x];
  own.stop = stop;
  if (_setjmp(own.place) == 0) _longjmp(scheduler.place, 1);
}

[[noreturn]] void serve_blocks() {
  for (;;) {
    stop_at(Stop::end);
    (*scheduler.body)();
  }
}

[[gnu::noinline]] void add_fiber() {
  threadIdx.x = owned_fibers.size();
  Fiber& fiber = *owned_fibers.emplace_back(std::make_unique<Fiber>());
  scheduler.fibers[threadIdx.x] = &fiber;
  ucontext_t context{};
  getcontext(&context);
  context.uc_stack.ss_sp = fiber.stack.data();
  context.uc_stack.ss_size = fiber.stack.size();
  makecontext(&context, serve_blocks, 0);
  if (_setjmp(scheduler.place) == 0) setcontext(&context);
}

[[gnu::noinline]] Stop resume(unsigned thread) {
  threadIdx.x = thread;
  if (_setjmp(scheduler.place) == 0) _longjmp(scheduler.fibers[threadIdx.x]->place, 1);
  return scheduler.fibers[threadIdx.x]->stop;
}

/// Runs a warp past its shuffles. Returns how many of its threads then wait at a barrier, or −1.
int run_warp(unsigned first) {
  for (;;) {
    unsigned shuffling = 0;
    int waiting = 0;
    for (unsigned thread = first; thread < first + kWarpThreads; ++thread) {
      const Stop stop = resume(thread);
      shuffling += stop == Stop::shuffle ? 1 : 0;
      waiting += stop == Stop::barrier ? 1 : 0;
    }
    if (shuffling < kWarpThreads) return shuffling == 0 ? waiting : -1;
  }
}

}  // namespace

void __syncthreads() { stop_at(Stop::barrier); }

void offer_to_warp(const Offer& offer) {
  Fiber& own = *scheduler.fibers[threadIdx.x];
  own.offered[++own.shuffles % 2] = offer;
  stop_at(Stop::shuffle);
}

const Offer& offer_of(unsigned lane) {
  const unsigned turn = scheduler.fibers[threadIdx.x]->shuffles % 2;
  return scheduler.fibers[threadIdx.x / kWarpThreads * kWarpThreads + lane]->offered[turn];
}

float __shfl_xor_sync(unsigned /*mask*/, float value, int distance) {
  offer_to_warp({__float_as_uint(value)});
  return __uint_as_float(offer_of(threadIdx.x % kWarpThreads ^ distance)[0]);
}

bool run_block(unsigned block, unsigned threads, const std::function<void()>& body) {
  while (owned_fibers.size() < threads) add_fiber();
  scheduler.body = &body;
  blockIdx.x = block;
  for (unsigned thread = 0; thread < threads; ++thread) scheduler.fibers[thread]->shuffles = 0;
  for (;;) {
    unsigned waiting = 0;
    bool is_sound = true;
    for (unsigned first = 0; first < threads && is_sound; first += kWarpThreads) {
      const int count = run_warp(block % 2 == 0 ? first : threads - kWarpThreads - first);
      is_sound = count >= 0;
      waiting += count;
    }
    if (is_sound && waiting == 0) return true;
    if (!is_sound || waiting < threads) {
      owned_fibers.clear();  // Some are left in the middle of the kernel.
      return false;
    }
  }
}

}  // namespace emulated_runtime
