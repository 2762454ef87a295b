// MuJoCo's Python bindings give it a clock, for the whole process, and it then times every stage of every step.
// Nothing reads the timers of our worlds, so our threads skip the clock. All other callers still get it.
#pragma once

#include <mujoco/mujoco.h>

#include <atomic>

namespace mjxsim {

// While one exists, MuJoCo reads no clock on this thread.
class Untimed {
 public:
  Untimed() {
    const mjfTime installed = mjcb_time;
    if (installed && installed != now) {
      clock_ = installed;
      mjcb_time = now;  // never null, since another thread may be between testing it and calling it
    }
    is_untimed_ = true;
  }
  ~Untimed() { is_untimed_ = false; }

 private:
  static mjtNum now() { return is_untimed_ ? 0 : clock_.load()(); }

  static inline std::atomic<mjfTime> clock_;
  static inline thread_local bool is_untimed_ = false;
};

}  // namespace mjxsim
