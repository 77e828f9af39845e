#include "server/requests/prompts.h"

#include <fmt/format.h>

#include "base/text/utf8.h"
#include "server/api_error.h"

namespace bitlens::server {

void check_prompt_size(const Parameter& prompt, size_t tokens, int64_t context) {
  if (tokens == 0) prompt.refuse("the prompt is empty");
  if (static_cast<int64_t>(tokens) <= context) return;
  throw ApiError(400,
                 fmt::format("the prompt has {} tokens, but the context holds {}", tokens, context),
                 prompt.path(), "context_length_exceeded");
}

void check_text_size(const Parameter& source, std::string_view text, const Tokenizer& tokenizer,
                     int64_t most) {
  constexpr size_t kSlice = 1 << 16;
  constexpr int64_t kTokensOfACut = 64;  // Far more than cutting a text in two can add.
  if (text.size() <= 4 * kSlice || std::ssize(text) <= most) return;
  int64_t least = 0;
  for (size_t start = 0; start < text.size(); start += kSlice) {
    least += std::ssize(tokenizer.encode(text.substr(start, kSlice), {.add_special = false})) -
             kTokensOfACut;
    if (least <= most) continue;
    throw ApiError(
        400, fmt::format("the prompt has over {} tokens, but the context holds {}", least, most),
        source.path(), "context_length_exceeded");
  }
}

std::vector<Token> read_tokens(const Parameter& list, int64_t vocabulary) {
  const std::vector<int64_t> ids = list.integers(0, vocabulary - 1);
  return {ids.begin(), ids.end()};
}

std::string token_label(const Tokenizer& tokenizer, Token token) {
  std::string bytes = tokenizer.piece(token);
  if (valid_utf8_size(bytes) == bytes.size()) return bytes;
  std::string label = "bytes:";
  for (const unsigned char byte : bytes) label += fmt::format("\\x{:02x}", byte);
  return label;
}

}  // namespace bitlens::server
