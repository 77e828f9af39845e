#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/os/fork.h"
#include "bitlens/scheduler.h"

namespace bitlens {

/// Carries updates from a scheduler's thread to their Replies.
struct Mailbox {
  void post(Update update);

  /// Ends all of its requests.
  void post_failure(const std::exception_ptr& error);

  std::atomic<bool> is_closed = false;  ///< Nobody waits for more.
  size_t unfinished = 0;                ///< Counted by the reader.

  std::mutex mutex;  ///< Guards the rest.
  std::condition_variable has_news;
  std::deque<Update> updates;
  std::exception_ptr failure;

 private:
  /// In a forked child no thread would ever answer.
  void fail_in_child();

  AfterFork after_fork_{[this] { fail_in_child(); }};
};

}  // namespace bitlens
