#pragma once

#include "bitlens/chat.h"
#include "bitlens/generate.h"
#include "reply/learning/adaptation.h"
#include "reply/parsing/parser.h"

namespace bitlens::reply {

/// How one model is told of a conversation, and how it writes thoughts and calls, as learned from
/// its template. Any thread may use it.
class ChatFormat {
 public:
  ChatFormat(ChatTemplate chat, Tokenizer tokenizer);

  const ChatTemplate& chat_template() const { return template_; }
  const ReplySyntax& syntax() const { return *syntax_; }

  /// The JSON to give the template. See Adaptation::apply().
  std::string adapt(OrderedJson variables) const;

  /// Sets the options that the reply to `prompt` needs, and returns the parser for it.
  ReplyParser prepare(std::string_view prompt, Expectation expectation,
                      GenerateOptions& options) const;

  bool can_call() const { return !adaptation_.example_call.empty(); }

  /// One line each on the forms of calls and of thoughts.
  std::string describe_calls() const;
  std::string describe_thoughts() const;

 private:
  bool knows(std::string_view text) const;
  std::vector<Token> control_tokens_in(const std::function<bool(const Marker&)>& is_used) const;

  ChatTemplate template_;
  Tokenizer tokenizer_;
  Adaptation adaptation_;
  std::shared_ptr<const ReplySyntax> syntax_;
  std::vector<Token> tokens_with_calls_;  ///< The control tokens that markers hold.
  std::vector<Token> tokens_without_calls_;
  std::vector<Token> tokens_after_thoughts_;
};

/// How a reply stands, given why generation has stopped, if it has.
Ending ending_of(std::optional<StopReason> reason);

/// Sets the variables by which templates turn thinking on or off. An effort of "none" is off.
void set_reasoning_effort(const std::string& effort, OrderedJson& variables);
void set_thinking(bool thinks, OrderedJson& variables);

}  // namespace bitlens::reply
