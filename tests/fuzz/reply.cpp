// A chat template, a zero byte and a reply, whose parts must not depend on how it is cut.

#include <cstdlib>

#include "base/text/utf8.h"
#include "fuzz/target.h"
#include "reply/chat_format.h"

namespace bitlens::testing {
namespace {

/// Learning takes far longer than parsing, so recent formats are kept.
const reply::ChatFormat& format_of(const std::string& source) {
  static const Tokenizer tokenizer = Tokenizer::load(fixture("models/qwen2-mlx-8bit/model"));
  static std::map<std::string, reply::ChatFormat> formats;
  if (formats.size() > 500) formats.clear();
  if (!formats.contains(source)) formats.try_emplace(source, ChatTemplate(source), tokenizer);
  return formats.at(source);
}

std::string parts_of(reply::ReplyParser parser, std::string_view text, bool is_dripped) {
  reply::Parts parts;
  for (bool is_last = false; !is_last;) {
    is_last = text.empty();
    const std::string_view piece = is_dripped && !is_last ? character_at(text, 0) : text;
    text.remove_prefix(piece.size());
    for (const auto& [kind, more] :
         parser.push(piece, is_last ? reply::Ending::whole : reply::Ending::not_yet))
      reply::add_part(parts, kind, more);
  }
  std::string joined;
  for (const auto& [kind, more] : parts) joined.append(1, static_cast<char>(kind)).append(more);
  return joined;
}

}  // namespace

void try_input(std::string_view input) {
  const reply::ChatFormat& format = format_of(std::string(take_part(input)));
  const std::string text = repair_utf8(input);
  static const OrderedJsonField kParameters = OrderedJsonField::parse(
      R"({"properties": {"pier": {"type": "string"}, "seats": {"type": "integer"}}})");
  GenerateOptions options;
  const reply::ReplyParser parser =
      format.prepare("",
                     {.tools = {{"ferry", kParameters, text.size() % 16 == 0}},
                      .stops = {"STOP"},
                      .streams_calls = text.size() % 2 == 1},
                     options);
  if (parts_of(parser, text, true) != parts_of(parser, text, false)) std::abort();
  if (options.grammar) options.grammar->matches(text);
}

}  // namespace bitlens::testing
