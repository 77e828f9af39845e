#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <unordered_map>

namespace bitlens::server {

/// Hangs up on connections that take too long to send a request, however they drip it.
class Deadlines {
 public:
  explicit Deadlines(std::chrono::seconds patience);
  Deadlines(const Deadlines&) = delete;
  Deadlines& operator=(const Deadlines&) = delete;
  ~Deadlines();

  /// Starts a connection's time afresh.
  void start(int descriptor);

  /// It has sent a whole request, or is about to be closed.
  void stop(int descriptor);

  /// Makes room for another connection.
  void hang_up_on_oldest();

 private:
  using Clock = std::chrono::steady_clock;
  using Queue = std::list<std::pair<Clock::time_point, int>>;

  void watch();
  void forget(int descriptor);

  std::chrono::seconds patience_;
  std::mutex mutex_;  ///< Guards the rest.
  std::condition_variable must_end_;
  bool is_ending_ = false;
  Queue queue_;  ///< The earliest deadline first.
  std::unordered_map<int, Queue::iterator> places_;
  std::thread watcher_;
};

}  // namespace bitlens::server
