#pragma once

#include <nlohmann/json.hpp>

#include "server/requests/exchange.h"

namespace bitlens::server {

/// For the APIs whose reply is a list of blocks, each a thought, a text or a call, which a stream
/// opens, extends and closes in turn.
class BlockWriter : public Writer {
 public:
  BlockWriter(reply::ReplyParser parser, bool streams)
      : parser_(std::move(parser)), streams_(streams) {}

  std::string add(const Update& update, const Usage& usage) final;
  std::string finish(const Usage& usage, const OrderedJson& extras) final;

 protected:
  using Kind = reply::Part::Kind;

  struct Block {
    Kind kind;  ///< Never `arguments`, which are a call's text.
    std::string id;
    std::string name;  ///< Of a function.
    std::string text;
  };

  // Each of these may send events. The block is the last of blocks().
  virtual void begin(const Usage& usage) = 0;
  virtual void open(const Block& block) = 0;
  virtual void extend(const Block& block, const std::string& text) = 0;
  virtual void close(const Block& block) = 0;

  /// Returns the whole reply.
  virtual OrderedJson end(const Usage& usage, const OrderedJson& extras) = 0;

  void send(const OrderedJson& data) { events_ += named_event(data); }

  const std::vector<Block>& blocks() const { return blocks_; }
  const reply::ReplyParser& parser() const { return parser_; }
  bool streams() const { return streams_; }

  /// Nothing while the reply goes on.
  std::optional<StopReason> stop_reason() const { return stop_reason_; }
  int64_t thought_tokens() const { return thought_tokens_; }

 private:
  reply::ReplyParser parser_;
  bool streams_;
  bool has_begun_ = false;
  std::vector<Block> blocks_;
  std::string events_;
  std::optional<StopReason> stop_reason_;
  int64_t thought_tokens_ = 0;
};

}  // namespace bitlens::server
