#include "server/openai/response_writer.h"

#include <ctime>

namespace bitlens::server {
namespace {

OrderedJson content_part(reply::Part::Kind kind, const std::string& text) {
  if (kind == reply::Part::Kind::thought) return {{"type", "reasoning_text"}, {"text", text}};
  return {{"type", "output_text"},
          {"text", text},
          {"annotations", OrderedJson::array()},
          {"logprobs", OrderedJson::array()}};
}

std::string item_id(reply::Part::Kind kind, const std::string& id) {
  using Kind = reply::Part::Kind;
  return (kind == Kind::call ? "fc_" : kind == Kind::thought ? "rs_" : "msg_") + id;
}

/// What the events of a block's text are called.
std::string text_events(reply::Part::Kind kind) {
  using Kind = reply::Part::Kind;
  return kind == Kind::call      ? "function_call_arguments"
         : kind == Kind::thought ? "reasoning_text"
                                 : "output_text";
}

}  // namespace

ResponseWriter::ResponseWriter(reply::ReplyParser parser, bool streams, OrderedJson settings)
    : BlockWriter(std::move(parser), streams),
      response_({{"id", random_id("resp_")},
                 {"object", "response"},
                 {"created_at", std::time(nullptr)},
                 {"status", "in_progress"},
                 {"error", nullptr},
                 {"incomplete_details", nullptr},
                 {"output", OrderedJson::array()},
                 {"usage", nullptr}}) {
  response_.update(settings);
}

OrderedJson ResponseWriter::item_of(const Block& block, const char* status) const {
  OrderedJson item = {{"id", item_id(block.kind, block.id)}, {"status", status}};
  if (block.kind == Kind::call) {
    item.update({{"type", "function_call"},
                 {"call_id", "call_" + block.id},
                 {"name", block.name},
                 {"arguments", block.text}});
    return item;
  }
  if (block.kind == Kind::thought)
    item.update({{"type", "reasoning"}, {"summary", OrderedJson::array()}});
  if (block.kind == Kind::text) item.update({{"type", "message"}, {"role", "assistant"}});
  item["content"] = OrderedJson::array();
  if (std::string_view(status) != "in_progress")
    item["content"].push_back(content_part(block.kind, block.text));
  return item;
}

void ResponseWriter::announce(const std::string& type, OrderedJson data) {
  data["type"] = "response." + type;
  data["sequence_number"] = events_sent_++;
  send(data);
}

void ResponseWriter::announce_within(const Block& block, const std::string& type,
                                     OrderedJson data) {
  data["item_id"] = item_id(block.kind, block.id);
  data["output_index"] = blocks().size() - 1;
  if (block.kind != Kind::call) data["content_index"] = 0;
  if (type.starts_with("output_text")) data["logprobs"] = OrderedJson::array();
  announce(type, std::move(data));
}

void ResponseWriter::begin(const Usage& /*usage*/) {
  announce("created", {{"response", response_}});
  announce("in_progress", {{"response", response_}});
}

void ResponseWriter::open(const Block& block) {
  announce("output_item.added",
           {{"output_index", blocks().size() - 1}, {"item", item_of(block, "in_progress")}});
  if (block.kind != Kind::call)
    announce_within(block, "content_part.added", {{"part", content_part(block.kind, "")}});
}

void ResponseWriter::extend(const Block& block, const std::string& text) {
  announce_within(block, text_events(block.kind) + ".delta", {{"delta", text}});
}

void ResponseWriter::close(const Block& block) {
  if (block.kind == Kind::call) {
    announce_within(block, text_events(block.kind) + ".done",
                    {{"name", block.name}, {"arguments", block.text}});
  } else {
    announce_within(block, text_events(block.kind) + ".done", {{"text", block.text}});
    announce_within(block, "content_part.done", {{"part", content_part(block.kind, block.text)}});
  }
  announce("output_item.done", {{"output_index", blocks().size() - 1},
                                {"item", item_of(block, is_cut() ? "incomplete" : "completed")}});
}

OrderedJson ResponseWriter::end(const Usage& usage, const OrderedJson& extras) {
  const char* status = is_cut() ? "incomplete" : "completed";
  for (const Block& block : blocks())
    response_["output"].push_back(
        item_of(block, &block == &blocks().back() ? status : "completed"));
  response_["status"] = status;
  if (is_cut()) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
  response_["usage"] = {
      {"input_tokens", usage.prompt},
      {"input_tokens_details", {{"cached_tokens", usage.reused}, {"cache_write_tokens", 0}}},
      {"output_tokens", usage.reply},
      {"output_tokens_details", {{"reasoning_tokens", thought_tokens()}}},
      {"total_tokens", usage.prompt + usage.reply}};
  response_.update(extras);
  if (streams()) announce(status, {{"response", response_}});
  return response_;
}

std::string ResponseWriter::fail(const ApiError& error) {
  response_["status"] = "failed";
  response_["error"] = {{"code", "server_error"}, {"message", error.what()}};
  return named_event(
      {{"type", "response.failed"}, {"response", response_}, {"sequence_number", events_sent_}});
}

}  // namespace bitlens::server
