#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace bitlens::jinja {

struct Token {
  enum class Kind {
    text,          ///< Literal output, with white space already trimmed.
    output_begin,  ///< {{
    block_begin,   ///< {%
    tag_end,       ///< }} or %}
    name,
    symbol,
    string,  ///< A string literal, with its escapes decoded.
    integer,
    real,
    end,
  };

  Kind kind = Kind::end;
  std::string text;
  int line = 1;
};

/// Splits a template as Jinja does with trim_blocks and lstrip_blocks. The last token is `end`.
/// Errors give their line.
std::vector<Token> split_tokens(std::string_view source);

}  // namespace bitlens::jinja
