// Spreading the worlds of an XLA call over its thread pool. The renderer and the physics both use it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "xla/ffi/api/ffi.h"

namespace mjxsim {

// Runs work(i) for i below `count`; false if memory ran out. The caller takes items too and waits only for items
// that a helper has begun, since a helper that is still queued may be stuck behind other calls like this one.
inline bool parallel_for(xla::ffi::ThreadPool pool, int64_t count, std::function<void(int64_t)> work) {
  struct Shared {
    std::atomic<int64_t> next{0};
    std::mutex mutex;
    std::condition_variable finished;
    int64_t done = 0;
    bool ok = true;
  };
  const auto shared = std::make_shared<Shared>();
  auto run = [shared, count, &work] {
    for (int64_t i; (i = shared->next++) < count;) {
      bool ok = true;
      try {
        work(i);
      } catch (const std::exception&) {
        ok = false;
      }
      std::lock_guard<std::mutex> lock(shared->mutex);
      shared->ok &= ok;
      if (++shared->done == count) shared->finished.notify_all();
    }
  };
#ifdef __SANITIZE_THREAD__  // which cannot see the hand-over inside XLA's pool
  for (int helper = 0; helper < 3; ++helper) std::thread(run).detach();
#else
  for (int64_t helper = 1; helper < std::min(count, pool.num_threads()); ++helper) pool.Schedule(decltype(run)(run));
#endif
  run();
  std::unique_lock<std::mutex> lock(shared->mutex);
  shared->finished.wait(lock, [&] { return shared->done == count; });
  return shared->ok;
}

}  // namespace mjxsim
