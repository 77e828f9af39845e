#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bitlens/vision.h"
#include "cli/options.h"
#include "reply/chat_format.h"

namespace bitlens::cli {

/// Streams a model's replies to standard output, and its thoughts to standard error. With a chat
/// template each reply sees the turns before it; without one each prompt is continued by itself.
class Conversation {
 public:
  Conversation(const Model& model, const RunCommand& command);

  bool is_raw() const { return !format_; }

  /// Prints the reply to `text`, then its speed on standard error. Ctrl-C cuts it short. If this
  /// throws, the conversation is as it was.
  void reply(const std::string& text, std::optional<int64_t> max_tokens);

  /// Adds pictures to the next message: before its text, or in a raw prompt where their markers
  /// are.
  void show(std::span<const std::string> files);

  void set_system(std::optional<std::string> text) { system_ = std::move(text); }

  /// Forgets the turns and the pictures, but not the system message.
  void clear() {
    turns_.clear();
    next_images_.clear();
  }

 private:
  struct Turn {
    std::string role;
    std::string text;
    std::string thought;
    std::vector<PreparedImage> images;
  };

  using Turns = std::vector<Turn>;

  static std::vector<PreparedImage> images_of(const Turns& turns);
  std::string render(const Turns& turns) const;
  std::string render_to_fit(Turns& turns) const;
  std::vector<int64_t> boundaries(Turns turns, std::span<const Token> prompt) const;
  Generation continue_text(std::span<const Token> prompt, GenerateOptions options);

  Session session_;
  SamplingOptions sampling_;
  reply::Expectation expectation_;
  OrderedJsonField variables_;
  std::optional<std::string> system_;
  std::optional<reply::ChatFormat> format_;
  std::optional<Vision> vision_;  ///< Set by the first picture.
  std::vector<PreparedImage> next_images_;
  Turns turns_;  ///< The user's and the assistant's, alternating.
};

}  // namespace bitlens::cli
