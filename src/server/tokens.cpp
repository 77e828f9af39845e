// /tokenize and /detokenize, as llama.cpp has them.

#include <nlohmann/json.hpp>

#include "base/text/utf8.h"
#include "server/requests/prompts.h"
#include "server/routes.h"

namespace bitlens::server {

OrderedJson tokenize_text(const Tokenizer& tokenizer, const Parameter& root) {
  Parameters body(root);
  body.ignore({"model"});
  const Parameter text = any_spelling(body, {"content", "prompt"});
  const EncodeOptions options{
      .add_special = any_spelling(body, {"add_special", "add_special_tokens"}).boolean_or(false),
      .parse_special = body["parse_special"].boolean_or(true)};
  const bool has_pieces = body["with_pieces"].boolean_or(false);
  refuse_unread(body);
  check_text_size(text, text.string(), tokenizer, kMostTokenized);
  OrderedJson tokens = OrderedJson::array();
  for (const Token token : tokenizer.encode(text.string(), options)) {
    if (!has_pieces) {
      tokens.push_back(token);
      continue;
    }
    const std::string piece = tokenizer.piece(token);
    const bool is_text = valid_utf8_size(piece) == piece.size();
    tokens.push_back(
        {{"id", token},
         {"piece", is_text ? OrderedJson(piece)
                           : OrderedJson(std::vector<uint8_t>(piece.begin(), piece.end()))}});
  }
  return {{"count", tokens.size()}, {"tokens", std::move(tokens)}};
}

OrderedJson detokenize_ids(const Tokenizer& tokenizer, const Parameter& root) {
  Parameters body(root);
  body.ignore({"model"});
  const Parameter tokens = body["tokens"];
  refuse_unread(body);
  if (std::cmp_greater(tokens.size(), kMostTokenized)) tokens.refuse("expected at most a million");
  return {{"content", tokenizer.decode(read_tokens(tokens, tokenizer.size()), true)}};
}

}  // namespace bitlens::server
