#pragma once

#include <csignal>

namespace bitlens::cli {

/// While one exists, Ctrl-C sets a flag. A second Ctrl-C before the flag is cleared ends the
/// process as usual, for when a step takes too long to wait for.
class InterruptGuard {
 public:
  /// `number` is the signal to take for Ctrl-C.
  explicit InterruptGuard(int number = SIGINT);
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  ~InterruptGuard();

 private:
  int number_;
  void (*previous_handler_)(int);
};

/// Whether Ctrl-C was pressed since the flag was last cleared.
bool is_interrupted();

void clear_interrupt();

}  // namespace bitlens::cli
