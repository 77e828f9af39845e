#pragma once

#include "server/requests/block_writer.h"

namespace bitlens::server {

/// Writes the reply of /v1/messages.
class MessageWriter final : public BlockWriter {
 public:
  MessageWriter(reply::ReplyParser parser, bool streams, std::string model)
      : BlockWriter(std::move(parser), streams), model_(std::move(model)) {}

  std::string fail(const ApiError& error) override {
    return "event: error\n" + event(error.to_anthropic_json());
  }

 private:
  void begin(const Usage& usage) override;
  void open(const Block& block) override;
  void extend(const Block& block, const std::string& text) override;
  void close(const Block& block) override;
  OrderedJson end(const Usage& usage, const OrderedJson& extras) override;

  static OrderedJson content_of(const Block& block);
  OrderedJson message(const Usage& usage) const;
  OrderedJson ending() const;

  std::string id_ = random_id("msg_");
  std::string model_;
};

}  // namespace bitlens::server
