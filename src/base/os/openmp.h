#pragma once

namespace bitlens {

/// While it lives, this thread's ThreadPool jobs run on the threads of the process's OpenMP
/// library, if there is one with enough of them.
///
/// Those threads spin for milliseconds after each of torch's operations, and would take the cores
/// of a pool's own. bitlens does not link OpenMP itself.
class OpenMpLoan {
 public:
  /// `threads` is how many the library's owner lets it use.
  explicit OpenMpLoan(int threads);
  OpenMpLoan(const OpenMpLoan&) = delete;
  OpenMpLoan& operator=(const OpenMpLoan&) = delete;
  ~OpenMpLoan();

  /// Calls `work(context)` on up to `threads` threads, and waits. False if it has no such loan.
  static bool run(int threads, void (*work)(void* context), void* context);

 private:
  int outer_threads_;
};

}  // namespace bitlens
