#include "server/http/deadlines.h"

#include "base/os/sockets.h"

namespace bitlens::server {

Deadlines::Deadlines(std::chrono::seconds patience)
    : patience_(patience), watcher_(&Deadlines::watch, this) {}

Deadlines::~Deadlines() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  must_end_.notify_one();
  watcher_.join();
}

void Deadlines::forget(int descriptor) {
  if (const auto place = places_.extract(descriptor)) queue_.erase(place.mapped());
}

void Deadlines::start(int descriptor) {
  const std::lock_guard lock(mutex_);
  forget(descriptor);
  places_[descriptor] = queue_.insert(queue_.end(), {Clock::now() + patience_, descriptor});
}

void Deadlines::stop(int descriptor) {
  const std::lock_guard lock(mutex_);
  forget(descriptor);
}

void Deadlines::hang_up_on_oldest() {
  const std::lock_guard lock(mutex_);
  if (queue_.empty()) return;
  hang_up(queue_.front().second);
  forget(queue_.front().second);
}

void Deadlines::watch() {
  std::unique_lock lock(mutex_);
  // No deadline that is set later comes sooner, so nothing else needs to wake it.
  const auto next = [&] {
    return queue_.empty() ? Clock::now() + patience_ : queue_.front().first;
  };
  while (!must_end_.wait_until(lock, next(), [&] { return is_ending_; })) {
    while (!queue_.empty() && queue_.front().first <= Clock::now()) {
      hang_up(queue_.front().second);
      forget(queue_.front().second);
    }
  }
}

}  // namespace bitlens::server
