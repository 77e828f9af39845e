#pragma once

#include "bitlens/tokenizer.h"
#include "server/requests/parameters.h"

namespace bitlens::server {

/// Throws unless a prompt has from one to `context` tokens.
void check_prompt_size(const Parameter& prompt, size_t tokens, int64_t context);

/// Throws if `text` has far more than `most` tokens. It takes little memory, where tokenizing the
/// text whole would take some sixty times its size.
void check_text_size(const Parameter& source, std::string_view text, const Tokenizer& tokenizer,
                     int64_t most);

/// The most tokens of a text that is counted or embedded, and so need not fit the context.
constexpr int64_t kMostTokenized = 1'000'000;

std::vector<Token> read_tokens(const Parameter& list, int64_t vocabulary);

/// A token's bytes if they are UTF-8, and otherwise such as "bytes:\xe2\x82".
std::string token_label(const Tokenizer& tokenizer, Token token);

}  // namespace bitlens::server
