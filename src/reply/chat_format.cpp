#include "reply/chat_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text/strings.h"
#include "reply/learning/learning.h"
#include "reply/reply_grammar.h"

namespace bitlens::reply {

ChatFormat::ChatFormat(ChatTemplate chat, Tokenizer tokenizer)
    : template_(std::move(chat)),
      tokenizer_(std::move(tokenizer)),
      adaptation_(template_, [this](std::string_view text) { return knows(text); }) {
  std::vector<std::string> stop_tokens;
  for (const Token token : tokenizer_.stop_tokens()) stop_tokens.push_back(tokenizer_.piece(token));
  const auto render = [&](const OrderedJson& variables) {
    try {
      return template_.render_json(adapt(variables));
    } catch (const Error&) {
      return std::string();
    }
  };
  syntax_ = std::make_shared<const ReplySyntax>(learn_syntax(
      render, [this](std::string_view text) { return knows(text); }, stop_tokens));
  adaptation_.example_call = syntax_->example_call("function_name", "argument_name", "value");
  tokens_with_calls_ = control_tokens_in([](const Marker& /*marker*/) { return true; });
  tokens_without_calls_ = control_tokens_in(
      [](const Marker& marker) { return !is_in_call(marker.from) && !is_in_call(marker.to); });
  tokens_after_thoughts_ =
      control_tokens_in([](const Marker& marker) { return marker.from == Place::thought; });
}

bool ChatFormat::knows(std::string_view text) const {
  return template_.mentions(text) || tokenizer_.find(text);
}

std::vector<Token> ChatFormat::control_tokens_in(
    const std::function<bool(const Marker&)>& is_used) const {
  std::set<Token> found;
  for (const Marker& marker : syntax_->markers) {
    if (!is_used(marker)) continue;
    // A hole becomes a space, so that it joins no token.
    const std::string text =
        spell(marker.pieces, " ", " ") + (marker.to == Place::value ? syntax_->values.quote : "");
    for (const Token token : tokenizer_.encode(text, {.add_special = false})) {
      if (tokenizer_.decode({&token, 1}).empty() && tokenizer_.piece(token).size() > 1 &&
          text.find(tokenizer_.piece(token)) != std::string::npos)
        found.insert(token);
    }
  }
  return {found.begin(), found.end()};
}

std::string ChatFormat::adapt(OrderedJson variables) const {
  return dump_json(adaptation_.apply(std::move(variables)));
}

ReplyParser ChatFormat::prepare(std::string_view prompt, Expectation expectation,
                                GenerateOptions& options) const {
  const auto shared = std::make_shared<const Expectation>(std::move(expectation));
  ReplyParser parser(syntax_, shared);
  parser.start_after(prompt);

  options.starts_text = !shared->continued;
  options.shown_tokens = shared->tools.empty() ? tokens_without_calls_ : tokens_with_calls_;
  if (!options.stop_tokens) options.stop_tokens = tokenizer_.stop_tokens();
  std::erase_if(*options.stop_tokens, [&](Token token) {
    return token != tokenizer_.eos() && std::ranges::count(tokens_after_thoughts_, token) > 0;
  });
  if (!shared->stops.empty()) {
    options.stops_after = [watcher = parser](std::string_view text) mutable {
      watcher.push(text);
      return watcher.has_stopped();
    };
  }
  const bool holds_calls = adaptation_.is_generic() || shared->holds_calls || shared->must_call ||
                           !shared->may_call_several ||
                           std::ranges::any_of(shared->tools, &Tool::is_strict);
  if (shared->schema.present() || (holds_calls && !shared->tools.empty()))
    options.grammar = reply_grammar(*syntax_, shared, parser);
  return parser;
}

std::string ChatFormat::describe_calls() const {
  if (!can_call()) return "none, as the template shows no reply of the assistant's";
  return fmt::format(
      "{}: {}",
      adaptation_.is_generic() ? "the generic form, held to a grammar" : "the model's own form",
      replace_substrings(syntax_->example_call("NAME", "KEY", "VALUE"), "\n", ""));
}

std::string ChatFormat::describe_thoughts() const {
  if (!syntax_->can_think()) return "none";
  return replace_substrings(spell(syntax_->find(Place::start, Place::thought)->pieces) + "..." +
                                spell(syntax_->find(Place::thought, Place::answer)->pieces),
                            "\n", "");
}

Ending ending_of(std::optional<StopReason> reason) {
  if (!reason) return Ending::not_yet;
  const bool is_whole = reason == StopReason::stop_token || reason == StopReason::stop_text;
  return is_whole ? Ending::whole : Ending::cut;
}

void set_thinking(bool thinks, OrderedJson& variables) {
  variables["enable_thinking"] = thinks;
  variables["thinking"] = thinks;
}

void set_reasoning_effort(const std::string& effort, OrderedJson& variables) {
  variables["reasoning_effort"] = effort;
  set_thinking(effort != "none", variables);
}

}  // namespace bitlens::reply
