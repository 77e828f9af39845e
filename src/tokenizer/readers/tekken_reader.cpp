#include "tokenizer/readers/tekken_reader.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text/json_field.h"
#include "tokenizer/models/scored_bpe.h"
#include "tokenizer/readers/json_stages.h"
#include "tokenizer/stages/byte_alphabet.h"

namespace bitlens {
namespace {

/// The special tokens of a file that lists none, as those up to version 7 may.
constexpr std::array kImpliedTekkenTokens = {"<unk>",
                                             "<s>",
                                             "</s>",
                                             "[INST]",
                                             "[/INST]",
                                             "[AVAILABLE_TOOLS]",
                                             "[/AVAILABLE_TOOLS]",
                                             "[TOOL_RESULTS]",
                                             "[/TOOL_RESULTS]",
                                             "[TOOL_CALLS]",
                                             "[IMG]",
                                             "<pad>",
                                             "[IMG_BREAK]",
                                             "[IMG_END]",
                                             "[PREFIX]",
                                             "[MIDDLE]",
                                             "[SUFFIX]",
                                             "[SYSTEM_PROMPT]",
                                             "[/SYSTEM_PROMPT]",
                                             "[TOOL_CONTENT]"};

/// Defines the ids from `first` up to `end`. The file lists more tokens than the model has.
void read_ranked_tokens(const JsonField& entries, int64_t first, int64_t end,
                        Vocabulary& vocabulary) {
  if (!entries.is_array() || static_cast<int64_t>(entries.size()) < end - first) {
    entries.expected(fmt::format("at least {} tokens", end - first));
  }
  vocabulary.reserve(end);
  for (int64_t rank = 0; rank < end - first; ++rank) {
    const JsonField entry = entries.element(rank);
    if (entry["rank"].integer() != rank) entry["rank"].expected(std::to_string(rank));
    vocabulary.set(first + rank, {to_byte_alphabet(read_base64(entry["token_bytes"])),
                                  -static_cast<double>(rank), TokenKind::normal});
  }
}

void read_tekken_specials(const JsonField& entries, int64_t count,
                          TokenizerDefinition& definition) {
  std::vector<std::string> spellings(count);
  for (int64_t id = 0; id < count; ++id) {
    const bool is_implied = !entries.present() && id < std::ssize(kImpliedTekkenTokens);
    spellings[id] = is_implied ? kImpliedTekkenTokens[id] : fmt::format("<SPECIAL_{}>", id);
  }
  if (entries.present()) {
    for (const JsonField& entry : entries.elements()) {
      spellings[entry["rank"].integer(0, count - 1)] = entry["token_str"].string();
    }
  }
  for (int64_t id = 0; id < count; ++id) {
    definition.make_control(definition.vocabulary.set(id, {spellings[id], 0, TokenKind::control}));
  }
}

}  // namespace

TokenizerDefinition read_tekken(const std::filesystem::path& path) {
  const JsonField file = read_json_file(path);
  return with_context(path.string(), [&] {
    constexpr int64_t kMostSpecials = 1 << 16;
    const JsonField config = file["config"];
    const int64_t specials = config["default_num_special_tokens"].integer(0, kMostSpecials);
    const int64_t size = config["default_vocab_size"].integer(specials + 1, INT32_MAX);

    TokenizerDefinition definition;
    read_ranked_tokens(file["vocab"], specials, size, definition.vocabulary);
    read_tekken_specials(file["special_tokens"], specials, definition);
    definition.pre_tokenizers = {split_step(Pattern::regex(config["pattern"].string())),
                                 byte_alphabet_step()};
    definition.model = std::make_unique<ScoredBpe>(Fallback{}, /*whole_words=*/true);
    definition.decoding.byte_alphabet = true;
    definition.bos = definition.vocabulary.require("<s>");
    definition.eos = definition.vocabulary.require("</s>");
    definition.set_adds_bos(true);
    return definition;
  });
}

}  // namespace bitlens
