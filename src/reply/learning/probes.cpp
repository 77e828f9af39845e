#include "reply/learning/probes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/text/strings.h"
#include "base/text/utf8.h"

namespace bitlens::reply::probe {
namespace {

using Kind = Piece::Kind;

OrderedJson tool_for(const OrderedJson& function) {
  OrderedJson properties = OrderedJson::object();
  for (const auto& [key, value] : function["arguments"].items())
    properties[key] = {{"type", value.is_number() ? "integer" : value.type_name()},
                       {"description", "-"}};
  const OrderedJson parameters = {
      {"type", "object"}, {"properties", properties}, {"required", OrderedJson::array()}};
  return {
      {"type", "function"},
      {"function",
       {{"name", function["name"]}, {"description", kDescription}, {"parameters", parameters}}}};
}

/// What a probe put at the start of `text`, if anything.
std::optional<Lexeme> probed_lexeme(std::string_view text) {
  const auto sized = [&](size_t size, Kind kind, std::optional<Place> body = {}) {
    return Lexeme{{kind, std::string(text.substr(0, size))}, body};
  };
  const std::string number = std::to_string(kNumber);
  if (text.starts_with(kThought)) return sized(kThought.size(), Kind::word, Place::thought);
  if (text.starts_with(kText)) return sized(kText.size(), Kind::word, Place::text);
  if (text.starts_with(number)) return sized(number.size(), Kind::word, Place::value);
  if (text.starts_with(kName)) return sized(kName.size() + 1, Kind::name);
  if (text.starts_with(kKey)) return sized(kKey.size() + 1, Kind::key);
  if (text.starts_with(kId)) return sized(kId.size() + 1, Kind::word);
  if (!text.starts_with(kStringStart) || text.find(kStringEnd) == std::string_view::npos)
    return std::nullopt;
  return sized(text.find(kStringEnd) + kStringEnd.size(), Kind::word, Place::string);
}

bool is_word_byte(char byte) {
  return std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '_';
}

/// The size of the `<tag>` or `[TAG]` that starts `text`, or 0.
size_t tag_size(std::string_view text) {
  constexpr size_t kLongestTag = 60;
  text = text.substr(0, kLongestTag);
  const bool is_angled = text[0] == '<';
  const size_t end = is_angled ? text.find_first_of("<> \n=", 1)
                               : text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_/ ", 1);
  if (end == std::string_view::npos || end < 2) return 0;
  if (is_angled ? text[end] != '>' : text[0] != '[' || text[end] != ']') return 0;
  for (size_t offset = 1; offset < end; ++offset) {
    if (probed_lexeme(text.substr(offset))) return 0;
  }
  return end + 1;
}

Lexeme first_lexeme(std::string_view text) {
  if (std::optional<Lexeme> probed = probed_lexeme(text)) return *std::move(probed);
  const size_t space = text.size() - without_leading_space(text).size();
  if (space > 0) return {{Kind::space, std::string(text.substr(0, space))}};
  size_t size = 0;
  while (size < text.size() && is_word_byte(text[size]) && !probed_lexeme(text.substr(size)))
    ++size;
  if (size == 0) size = std::max(tag_size(text), character_at(text, 0).size());
  return {{Kind::literal, std::string(text.substr(0, size))}};
}

/// Makes one lexeme of each JSON object that holds just a probe's string.
Lexemes with_json_arguments(const Lexemes& turn) {
  Lexemes result;
  for (size_t index = 0; index < turn.size(); ++index) {
    std::string shape;
    size_t end = index;
    for (; turn[index].piece.text == "{" && end < turn.size() && !shape.ends_with('}'); ++end) {
      const Lexeme& next = turn[end];
      if (!next.is_space())
        shape += next.body == Place::string     ? "S"
                 : next.piece.kind == Kind::key ? "K"
                                                : next.piece.text;
    }
    const bool is_arguments = shape == R"({"K":"S"})";
    result.push_back(is_arguments ? Lexeme{{}, Place::arguments} : turn[index]);
    if (is_arguments) index = end - 1;
  }
  return result;
}

/// Whether the name at `index` is its call's last mention of it before the arguments.
bool is_last_mention(const Lexemes& turn, size_t index) {
  for (size_t later = index + 1; later < turn.size() && !turn[later].body; ++later) {
    if (turn[later].piece.kind == Kind::name) return turn[later] != turn[index];
  }
  return true;
}

}  // namespace

OrderedJson string(std::string_view middle) {
  return fmt::format("{}{}{}", kStringStart, middle, kStringEnd);
}

OrderedJson answer(std::string_view thought, std::string_view text,
                   const std::vector<std::vector<OrderedJson>>& calls) {
  OrderedJson message = {{"role", "assistant"}, {"content", text}};
  if (!thought.empty()) message["reasoning_content"] = thought;
  int keys = 0;
  for (size_t index = 0; index < calls.size(); ++index) {
    OrderedJson arguments = OrderedJson::object();
    for (const OrderedJson& value : calls[index])
      arguments[fmt::format("{}{}", kKey, keys++)] = value;
    message["tool_calls"].push_back(
        {{"type", "function"},
         {"function", {{"name", fmt::format("{}{}", kName, index)}, {"arguments", arguments}}},
         {"id", fmt::format("{}{}", kId, index)}});
  }
  return message;
}

OrderedJson conversation(const OrderedJson& answer) {
  OrderedJson variables = {{"add_generation_prompt", answer.is_null()}};
  variables["messages"].push_back({{"role", "user"}, {"content", kQuestion}});
  if (!answer.is_null()) variables["messages"].push_back(answer);
  const OrderedJson calls =
      (answer.contains("tool_calls") ? answer : probe::answer("", "", {{string()}}))["tool_calls"];
  for (const OrderedJson& call : calls) variables["tools"].push_back(tool_for(call["function"]));
  return variables;
}

Lexemes lex(std::string_view text) {
  Lexemes lexemes;
  for (; !text.empty(); text.remove_prefix(lexemes.back().piece.text.size()))
    lexemes.push_back(first_lexeme(text));
  return with_json_arguments(lexemes);
}

std::vector<Marker> cut_into_markers(const Lexemes& turn) {
  std::vector<Marker> markers = {{Place::start, Place::end}};
  std::string key;
  for (size_t index = 0; index < turn.size(); ++index) {
    std::optional<Place> reached = turn[index].body;
    if (Piece piece = turn[index].piece; !reached) {
      if (piece.kind == Kind::name && is_last_mention(turn, index)) reached = Place::name;
      if (piece.kind == Kind::key && std::exchange(key, piece.text) == piece.text)
        piece.kind = Kind::same_key;
      if (piece.text.find_first_not_of("0123456789") == std::string::npos)
        piece.kind = Kind::number;
      if (piece.kind != Kind::literal && piece.kind != Kind::space) piece.text.clear();
      markers.back().pieces.push_back(std::move(piece));
    }
    if (!reached) continue;
    markers.back().to = *reached;
    markers.push_back({*reached, Place::end});
  }
  return markers;
}

Pieces pieces_of(std::string_view text) {
  Pieces pieces;
  for (const Lexeme& lexeme : lex(replace_substrings(text, "NAME", fmt::format("{}0", kName))))
    pieces.push_back(lexeme.piece.kind == Kind::name ? Piece{Kind::name} : lexeme.piece);
  return pieces;
}

}  // namespace bitlens::reply::probe
