#include "server/openai/infill.h"

#include "base/error.h"
#include "bitlens/generate.h"

namespace bitlens::server {
namespace {

struct InfillMarkers {
  std::string_view prefix;
  std::string_view suffix;
  std::string_view middle;  ///< Empty: the suffix comes first, and the prefix runs on.
};

constexpr InfillMarkers kInfillMarkers[] = {
    {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>"},
    {"<fim-prefix>", "<fim-suffix>", "<fim-middle>"},
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"},
    {"<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"},
    {"▁<PRE>", "▁<SUF>", "▁<MID>"},
    {"[PREFIX]", "[SUFFIX]", ""}};

constexpr std::string_view kInfillEnds[] = {
    "<|endoftext|>",      "<|fim_pad|>",   "<fim_pad>", "<|file_sep|>",   "<file_sep>",
    "<|file_separator|>", "<|repo_name|>", "▁<EOT>",    "<|fim_prefix|>", "<fim_prefix>"};

constexpr EncodeOptions kAsPlainText = {.add_special = false, .parse_special = false};

}  // namespace

Infill::Infill(const Tokenizer& tokenizer, std::string_view suffix) : tokenizer_(tokenizer) {
  for (const InfillMarkers& markers : kInfillMarkers) {
    const std::optional<Token> opens_prefix = tokenizer_.find(markers.prefix);
    const std::optional<Token> opens_suffix = tokenizer_.find(markers.suffix);
    const std::optional<Token> opens_middle = tokenizer_.find(markers.middle);
    if (!opens_prefix || !opens_suffix || (!opens_middle && !markers.middle.empty())) continue;
    before_ = encode_prompt(tokenizer, "");
    std::vector<Token>& side = opens_middle ? after_ : before_;
    const std::vector<Token> text = tokenizer.encode(suffix, kAsPlainText);
    side.push_back(*opens_suffix);
    side.insert(side.end(), text.begin(), text.end());
    before_.push_back(*opens_prefix);
    if (opens_middle) after_.push_back(*opens_middle);
    return;
  }
  fail("this model's vocabulary has no tokens for filling in the middle");
}

std::vector<Token> Infill::prompt(std::string_view prefix) const {
  std::vector<Token> tokens = tokenizer_.encode(prefix, kAsPlainText);
  tokens.insert(tokens.begin(), before_.begin(), before_.end());
  tokens.insert(tokens.end(), after_.begin(), after_.end());
  return tokens;
}

std::vector<Token> Infill::stop_tokens() const {
  std::vector<Token> tokens = tokenizer_.stop_tokens();
  for (const std::string_view spelling : kInfillEnds) {
    if (const std::optional<Token> token = tokenizer_.find(spelling)) tokens.push_back(*token);
  }
  return tokens;
}

}  // namespace bitlens::server
