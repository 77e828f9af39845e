#pragma once

#include "base/text/json.h"
#include "bitlens/chat.h"
#include "reply/learning/known_forms.h"

namespace bitlens::reply {

/// Rewrites a conversation into what one template reads, and supplies what that lacks: a list of
/// the tools, past calls, or their results.
class Adaptation {
 public:
  /// Finds out by trying the template.
  Adaptation(const ChatTemplate& chat, const Knows& knows);

  /// `variables` has `messages` and `tools` as OpenAI does, but with arguments as objects and
  /// thoughts in `reasoning_content`.
  OrderedJson apply(OrderedJson variables) const;

  /// Whether calls have the generic form, which the model was not trained on.
  bool is_generic() const { return is_generic_; }

  /// Shown to a model whose template does not say how to call.
  std::string example_call;

 private:
  enum class IdStyle : uint8_t {
    as_given,
    nine_characters,
    with_name,  ///< functions.NAME:0
  };

  /// What the template writes of the adapted variables. Empty if it refuses them.
  std::string try_rendering(const ChatTemplate& chat, const OrderedJson& variables) const;
  bool find_call_spelling(const ChatTemplate& chat);
  void find_thought_field(const ChatTemplate& chat);

  void adapt_assistant(OrderedJson& message, OrderedJson& calls_by_id) const;
  void add_instructions(OrderedJson& variables) const;

  bool takes_system_ = true;
  bool shows_tools_ = true;
  bool shows_results_ = true;
  bool takes_thought_and_text_by_calls_ = true;
  bool needs_full_tools_ = false;  ///< It fails without a description or parameters.
  bool needs_thought_ = false;     ///< Even an empty one.
  bool needs_null_content_ = false;
  bool needs_arguments_as_text_ = false;
  bool is_generic_ = false;
  IdStyle ids_ = IdStyle::as_given;
  std::string thought_field_ = "reasoning_content";
  std::string thought_field_by_calls_ = "reasoning_content";
  std::optional<ChatTemplate> call_writer_;  ///< Set if the template writes no calls.
};

}  // namespace bitlens::reply
