#include "server/requests/block_writer.h"

#include <utility>

namespace bitlens::server {

std::string BlockWriter::add(const Update& update, const Usage& usage) {
  if (!std::exchange(has_begun_, true) && streams_) begin(usage);
  if (update.token && parser_.place() == reply::Place::thought) ++thought_tokens_;
  for (const auto& [kind, text] : parser_.push(update.text, reply::ending_of(update.stop_reason))) {
    if (kind == Kind::call ||
        (kind != Kind::arguments && (blocks_.empty() || blocks_.back().kind != kind))) {
      if (!blocks_.empty() && streams_) close(blocks_.back());
      blocks_.push_back({kind, random_id(""), kind == Kind::call ? text : ""});
      if (streams_) open(blocks_.back());
    }
    if (kind == Kind::call) continue;
    blocks_.back().text += text;
    if (streams_) extend(blocks_.back(), text);
  }
  stop_reason_ = update.stop_reason;
  return std::exchange(events_, {});
}

std::string BlockWriter::finish(const Usage& usage, const OrderedJson& extras) {
  if (blocks_.empty()) {  // Clients look for a text.
    blocks_.push_back({Kind::text, random_id("")});
    if (streams_) open(blocks_.back());
  }
  if (streams_) close(blocks_.back());
  const OrderedJson whole = end(usage, extras);
  return streams_ ? std::exchange(events_, {}) : dump_json(whole);
}

}  // namespace bitlens::server
