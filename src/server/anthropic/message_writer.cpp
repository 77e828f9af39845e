#include "server/anthropic/message_writer.h"

namespace bitlens::server {

OrderedJson MessageWriter::content_of(const Block& block) {
  if (block.kind == Kind::text) return {{"type", "text"}, {"text", block.text}};
  if (block.kind == Kind::thought)
    return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
  return {{"type", "tool_use"},
          {"id", "toolu_" + block.id},
          {"name", block.name},
          {"input", block.text.empty() ? OrderedJson::object() : parse_ordered_json(block.text)}};
}

OrderedJson MessageWriter::message(const Usage& usage) const {
  // Anthropic counts cached tokens apart from the rest of the input.
  return {{"id", id_},
          {"type", "message"},
          {"role", "assistant"},
          {"model", model_},
          {"content", OrderedJson::array()},
          {"stop_reason", nullptr},
          {"stop_sequence", nullptr},
          {"usage",
           {{"input_tokens", usage.prompt - usage.reused},
            {"cache_read_input_tokens", usage.reused},
            {"cache_creation_input_tokens", 0},
            {"output_tokens", usage.reply}}}};
}

OrderedJson MessageWriter::ending() const {
  if (parser().has_stopped())
    return {{"stop_reason", "stop_sequence"}, {"stop_sequence", parser().met_stop()}};
  const char* reason = parser().has_called() ? "tool_use" : "end_turn";
  if (stop_reason() == StopReason::length) reason = "max_tokens";
  if (stop_reason() == StopReason::context_full) reason = "model_context_window_exceeded";
  return {{"stop_reason", reason}, {"stop_sequence", nullptr}};
}

void MessageWriter::begin(const Usage& usage) {
  send({{"type", "message_start"}, {"message", message(usage)}});
}

void MessageWriter::open(const Block& block) {
  send({{"type", "content_block_start"},
        {"index", blocks().size() - 1},
        {"content_block", content_of(block)}});
}

void MessageWriter::extend(const Block& block, const std::string& text) {
  OrderedJson delta = {{"type", "text_delta"}, {"text", text}};
  if (block.kind == Kind::thought) delta = {{"type", "thinking_delta"}, {"thinking", text}};
  if (block.kind == Kind::call) delta = {{"type", "input_json_delta"}, {"partial_json", text}};
  send({{"type", "content_block_delta"}, {"index", blocks().size() - 1}, {"delta", delta}});
}

void MessageWriter::close(const Block& /*block*/) {
  send({{"type", "content_block_stop"}, {"index", blocks().size() - 1}});
}

OrderedJson MessageWriter::end(const Usage& usage, const OrderedJson& extras) {
  OrderedJson whole = message(usage);
  if (streams()) {
    OrderedJson last = {{"type", "message_delta"}, {"delta", ending()}, {"usage", whole["usage"]}};
    last.update(extras);
    send(last);
    send({{"type", "message_stop"}});
    return whole;
  }
  for (const Block& block : blocks()) whole["content"].push_back(content_of(block));
  whole.update(ending());
  whole.update(extras);
  return whole;
}

}  // namespace bitlens::server
