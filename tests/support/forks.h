#pragma once

#include <sys/wait.h>
#include <unistd.h>

namespace bitlens::testing {

/// Whether `check` returns true in a forked child, with no crash, exception or hang.
template <class Check>
bool holds_in_child(const Check& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    // NOLINTNEXTLINE(bugprone-exception-escape): an exception must end the child.
    _exit([&]() noexcept { return check(); }() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace bitlens::testing
