#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>

#include "server/client.h"

struct MHD_Connection;

namespace bitlens::server {

/// Carries a reply from the thread that works on it to the event loop. While there is nothing to
/// send, the connection is suspended.
class Outbox final : public Client {
 public:
  Outbox(MHD_Connection* connection, int descriptor)
      : connection_(connection), descriptor_(descriptor) {}

  // For the worker.
  void stream(std::string_view events) override;
  bool has_left() override;

  /// Ends the reply: with a document, or with none after a stream.
  void finish(std::optional<Document> whole);

  // For the event loop.

  /// The reply, which has no body if it is a stream. Nothing if there is none yet.
  std::optional<Document> take_head(bool& is_stream);

  /// Moves some of a stream to `to`, and returns how much; nothing at its end.
  std::optional<size_t> take_events(char* to, size_t room);

  /// The connection is gone, or the reply is sent.
  void close();

 private:
  void suspend();
  void resume();

  MHD_Connection* connection_;
  int descriptor_;
  std::mutex mutex_;  ///< Guards the rest.
  std::condition_variable has_room_;
  std::optional<Document> whole_;
  std::string events_;
  size_t sent_ = 0;  ///< Of `events_`.
  bool is_stream_ = false;
  bool is_finished_ = false;
  bool is_suspended_ = false;
  bool is_closed_ = false;
};

}  // namespace bitlens::server
