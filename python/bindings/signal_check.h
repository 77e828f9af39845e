#pragma once

#include <chrono>

#include "bindings.h"

namespace bitlens::python {

/// Runs Python's signal handlers now and then, so that Ctrl-C ends a long pass.
class SignalCheck {
 public:
  void operator()() {
    // Taking the GIL from a busy thread costs milliseconds, which is more than many a layer does.
    constexpr std::chrono::milliseconds kInterval(50);
    if (Clock::now() - last_ < kInterval) return;
    const nb::gil_scoped_acquire acquired;
    last_ = Clock::now();
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_ = Clock::now();
};

}  // namespace bitlens::python
