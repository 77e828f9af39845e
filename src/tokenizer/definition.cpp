#include "tokenizer/definition.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace bitlens {
namespace {

constexpr std::array kEndOfTurnSpellings = {
    "<|eot_id|>", "<|eom_id|>",    "<|eot|>", "<|im_end|>",
    "<|end|>",    "<end_of_turn>", "<turn|>", "<|END_OF_TURN_TOKEN|>",
    "<|return|>", "<|call|>"};

}  // namespace

void TokenizerDefinition::add_stop_token(Token token) {
  if (std::ranges::find(stop_tokens, token) == stop_tokens.end()) stop_tokens.push_back(token);
}

void TokenizerDefinition::make_control(Token token) {
  if (!is_special(vocabulary[token].kind)) vocabulary.set_kind(token, TokenKind::control);
  const AddedToken plain{.token = token, .spelling = vocabulary[token].spelling};
  added_tokens.try_emplace(token, plain).first->second.special = true;
}

void TokenizerDefinition::stop_at_end_of_turn() {
  for (const std::string_view spelling : kEndOfTurnSpellings) {
    // Converters often store these as user-defined, which would show them in a reply.
    const std::optional<Token> token = vocabulary.find(spelling);
    if (!token || !added_tokens.contains(*token)) continue;
    make_control(*token);
    // In gpt-oss's format it closes the reasoning, and the answer follows.
    if (spelling == "<|end|>" && vocabulary.find("<|return|>")) continue;
    add_stop_token(*token);
  }
}

void TokenizerDefinition::keep_boxes_in_text() {
  constexpr int kLargestCoordinate = 1000;
  if (!vocabulary.find("<box>") || !vocabulary.find("</box>")) return;
  std::vector<std::string> spellings = {"<box>", "</box>", "<ref>", "</ref>"};
  for (int place = 0; place <= kLargestCoordinate; ++place)
    spellings.push_back(fmt::format("<{}>", place));
  for (const std::string& spelling : spellings) {
    const std::optional<Token> token = vocabulary.find(spelling);
    if (token && vocabulary[*token].kind == TokenKind::control)
      vocabulary.set_kind(*token, TokenKind::user_defined);
  }
}

void TokenizerDefinition::set_adds_bos(bool adds) {
  if (!adds) {
    if (bos) std::erase(opening, *bos);
  } else if (opening.empty()) {
    if (!bos) fail("add_bos_token is set, but no BOS token is named");
    opening = {*bos};
  }
}

void TokenizerDefinition::set_adds_eos(bool adds) {
  if (!adds) {
    if (eos) std::erase(closing, *eos);
  } else if (closing.empty()) {
    if (!eos) fail("add_eos_token is set, but no EOS token is named");
    closing = {*eos};
  }
}

}  // namespace bitlens
