#include "server/openai/reply_parser.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/text/json.h"

namespace bitlens::server {
namespace {

constexpr std::string_view kWhitespace = " \t\r\n";

std::string_view without_leading_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kWhitespace), text.size()));
}

bool ends_inside_string(std::string_view json) {
  bool is_inside = false;
  for (size_t place = 0; place < json.size(); ++place) {
    if (json[place] == '"') is_inside = !is_inside;
    if (json[place] == '\\') ++place;
  }
  return is_inside;
}

}  // namespace

std::string ReplyParser::Trimmer::push(std::string_view text) {
  held += drops_leading ? without_leading_space(text) : text;
  if (!held.empty()) drops_leading = false;
  std::string ready = held.substr(0, held.find_last_not_of(kWhitespace) + 1);
  held.erase(0, ready.size());
  return ready;
}

ReplyParser::ReplyParser(ReplySyntax syntax) : syntax_(std::move(syntax)) {
  if (!syntax_.may_think) enter(Stage::answer_start);
  if (syntax_.starts_thinking) enter(Stage::thought, kThoughtEnd);
}

ReplyParts ReplyParser::push(std::string_view text, bool is_last) {
  pending_ += text;
  ReplyParts parts;
  for (bool goes_on = true; goes_on;) {
    switch (stage_) {
      case Stage::opening: goes_on = read_opening(is_last); break;
      case Stage::thought: goes_on = read_thought(is_last, parts); break;
      case Stage::answer_start: goes_on = read_answer_start(is_last); break;
      case Stage::content: goes_on = read_content(is_last, parts); break;
      case Stage::call: goes_on = read_call(is_last, parts); break;
    }
  }
  if (is_last || syntax_.call_style != CallStyle::tagged)
    parts.content += std::exchange(content_.held, {});
  return parts;
}

bool ReplyParser::enter(Stage stage, std::string_view until) {
  stage_ = stage;
  filter_.emplace(until.empty() ? std::vector<std::string>() : std::vector{std::string(until)});
  return true;
}

std::string ReplyParser::take_until_marker(bool is_last) {
  std::string text = filter_->push(std::exchange(pending_, {}));
  if (filter_->has_stopped()) {
    pending_ = filter_->take_rest();
  } else if (is_last) {
    text += filter_->take_rest();
  }
  return text;
}

bool ReplyParser::read_opening(bool is_last) {
  const std::string_view start = without_leading_space(pending_);
  if (start.starts_with(kThoughtStart)) {
    pending_ = std::string(start.substr(kThoughtStart.size()));
    return enter(Stage::thought, kThoughtEnd);
  }
  return (is_last || !kThoughtStart.starts_with(start)) && enter(Stage::answer_start);
}

bool ReplyParser::read_thought(bool is_last, ReplyParts& parts) {
  parts.reasoning += reasoning_.push(take_until_marker(is_last));
  content_.drops_leading = true;
  return filter_->has_stopped() && enter(Stage::answer_start);
}

bool ReplyParser::read_answer_start(bool is_last) {
  if (syntax_.call_style == CallStyle::tagged) return enter(Stage::content, kCallStart);
  if (syntax_.call_style == CallStyle::bare) {
    const std::string_view start = without_leading_space(pending_);
    if (start.empty() && !is_last) return false;
    if (start.starts_with('{')) return enter(Stage::call);
  }
  return enter(Stage::content);
}

bool ReplyParser::read_content(bool is_last, ReplyParts& parts) {
  parts.content += content_.push(take_until_marker(is_last));
  return filter_->has_stopped() && enter(Stage::call, kCallEnd);
}

bool ReplyParser::read_call(bool is_last, ReplyParts& parts) {
  call_ += take_until_marker(is_last);
  if (!filter_->has_stopped() && !is_last) return false;
  if (std::optional<ToolCall> call = parse_call(call_)) {
    parts.calls.push_back(*std::move(call));
    call_.clear();
    content_ = {.drops_leading = true};
    return enter(Stage::content, kCallStart);
  }
  const bool is_closed = filter_->has_stopped();
  if (is_closed) call_ += kCallEnd;
  if (is_closed && ends_inside_string(call_)) return enter(Stage::call, kCallEnd);
  if (syntax_.call_style == CallStyle::tagged) call_.insert(0, kCallStart);
  parts.content += content_.push(std::exchange(call_, {}));
  return is_closed && enter(Stage::content, kCallStart);
}

std::optional<ToolCall> ReplyParser::parse_call(std::string_view text) const {
  OrderedJson call;
  try {
    call = parse_ordered_json(text);
  } catch (const Error&) {
    return std::nullopt;
  }
  if (!call.is_object() || !call["name"].is_string()) return std::nullopt;
  const auto name = call["name"].get<std::string>();
  const OrderedJson arguments =
      call.value("arguments", call.value("parameters", OrderedJson::object()));
  // Without tags, only its name tells a call from an answer in JSON.
  const bool is_call = syntax_.call_style == CallStyle::tagged || syntax_.tools.contains(name);
  if (!is_call || !arguments.is_object()) return std::nullopt;
  return ToolCall{name, dump_json(arguments)};
}

}  // namespace bitlens::server
