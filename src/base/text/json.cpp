#include "base/text/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/text/json_events.h"

namespace bitlens {

Json parse_json(std::string_view text) {
  JsonBuilder<Json> builder;
  read_json_events(text, builder);
  return std::move(*builder.root());
}

OrderedJson parse_ordered_json(std::string_view text) {
  JsonBuilder<OrderedJson> builder;
  read_json_events(text, builder, kMostOrderedKeys);
  return std::move(*builder.root());
}

Json read_json_object(const std::filesystem::path& path) {
  const std::string text = quote_non_finite(read_model_text(path));
  return with_context(path.string(), [&] {
    Json value = parse_json(text);
    if (!value.is_object()) fail("expected a JSON object, found {}", value.type_name());
    return value;
  });
}

std::string dump_json(const OrderedJson& value) {
  return value.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

std::string quote_non_finite(std::string_view text) {
  std::string quoted;
  for (bool in_string = false; !text.empty();) {
    const auto* word = std::ranges::find_if(kNonFiniteWords, [&](std::string_view each) {
      return !in_string && text.starts_with(each);
    });
    const bool is_word = word != std::end(kNonFiniteWords);
    const size_t size = text.front() == '\\' ? 2 : 1;
    const std::string_view piece = is_word ? *word : text.substr(0, size);
    if (piece == "\"") in_string = !in_string;
    const std::string_view quote = is_word ? "\"" : "";
    quoted.append(quote).append(piece).append(quote);
    text.remove_prefix(piece.size());
  }
  return quoted;
}

}  // namespace bitlens
