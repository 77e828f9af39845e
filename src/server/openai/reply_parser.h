#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/text/stop_filter.h"
#include "server/served_model.h"

namespace bitlens::server {

/// What may stand in an assistant's reply beside its content.
struct ReplySyntax {
  bool may_think = false;
  bool starts_thinking = false;  ///< The prompt has opened a thought.
  CallStyle call_style = CallStyle::unknown;
  std::set<std::string> tools;
};

struct ToolCall {
  std::string name;
  std::string arguments;  ///< A JSON object.
};

struct ReplyParts {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;
};

/// Takes a reply apart as it grows. A call that is not well formed stays in the content.
class ReplyParser {
 public:
  explicit ReplyParser(ReplySyntax syntax);

  /// What `text` adds to each part.
  ReplyParts push(std::string_view text, bool is_last);

 private:
  enum class Stage : uint8_t { opening, thought, answer_start, content, call };

  /// Whitespace is held back until it is known not to border on markup.
  struct Trimmer {
    std::string push(std::string_view text);

    std::string held;
    bool drops_leading = false;
  };

  /// Each stage's reader uses what it can of `pending_`, and returns whether the stage changed.
  bool read_opening(bool is_last);
  bool read_thought(bool is_last, ReplyParts& parts);
  bool read_answer_start(bool is_last);
  bool read_content(bool is_last, ReplyParts& parts);
  bool read_call(bool is_last, ReplyParts& parts);

  bool enter(Stage stage, std::string_view until = "");
  std::string take_until_marker(bool is_last);
  std::optional<ToolCall> parse_call(std::string_view text) const;

  ReplySyntax syntax_;
  Stage stage_ = Stage::opening;
  std::string pending_;
  std::optional<StopFilter> filter_;
  std::string call_;
  Trimmer reasoning_{.drops_leading = true};
  Trimmer content_;
};

}  // namespace bitlens::server
