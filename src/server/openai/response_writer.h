#pragma once

#include "server/requests/block_writer.h"

namespace bitlens::server {

/// Writes the reply of /v1/responses.
class ResponseWriter final : public BlockWriter {
 public:
  /// `settings` are the members that repeat the request.
  ResponseWriter(reply::ReplyParser parser, bool streams, OrderedJson settings);

  std::string fail(const ApiError& error) override;

 private:
  void begin(const Usage& usage) override;
  void open(const Block& block) override;
  void extend(const Block& block, const std::string& text) override;
  void close(const Block& block) override;
  OrderedJson end(const Usage& usage, const OrderedJson& extras) override;

  bool is_cut() const { return reply::ending_of(stop_reason()) == reply::Ending::cut; }
  OrderedJson item_of(const Block& block, const char* status) const;
  void announce(const std::string& type, OrderedJson data);
  void announce_within(const Block& block, const std::string& type, OrderedJson data);

  OrderedJson response_;
  int64_t events_sent_ = 0;
};

}  // namespace bitlens::server
