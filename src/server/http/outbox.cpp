#include "server/http/outbox.h"

#include <microhttpd.h>

#include <utility>

#include "base/os/sockets.h"

namespace bitlens::server {

void Outbox::suspend() {
  is_suspended_ = true;
  MHD_suspend_connection(connection_);
}

void Outbox::resume() {
  if (std::exchange(is_suspended_, false)) MHD_resume_connection(connection_);
}

void Outbox::stream(std::string_view events) {
  constexpr size_t kMostUnsent = 1 << 20;
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [&] { return is_closed_ || events_.size() - sent_ < kMostUnsent; });
  if (is_closed_) return;
  is_stream_ = true;
  events_.erase(0, std::exchange(sent_, 0));
  events_ += events;
  resume();
}

bool Outbox::has_left() {
  const std::lock_guard lock(mutex_);
  return is_closed_ || has_hung_up(descriptor_);
}

void Outbox::finish(std::optional<Document> whole) {
  const std::lock_guard lock(mutex_);
  whole_ = std::move(whole);
  is_finished_ = true;
  resume();
}

std::optional<Document> Outbox::take_head(bool& is_stream) {
  const std::lock_guard lock(mutex_);
  is_stream = is_stream_;
  if (is_stream_) return Document{"", "text/event-stream"};
  if (!whole_) suspend();
  return std::exchange(whole_, std::nullopt);
}

std::optional<size_t> Outbox::take_events(char* to, size_t room) {
  const std::lock_guard lock(mutex_);
  const size_t size = events_.copy(to, room, sent_);
  sent_ += size;
  has_room_.notify_one();
  if (size == 0 && is_finished_) return std::nullopt;
  if (size == 0) suspend();
  return size;
}

void Outbox::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  has_room_.notify_one();
}

}  // namespace bitlens::server
