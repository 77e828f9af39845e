#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bitlens/generate.h"
#include "bitlens/vision.h"
#include "cli/options.h"

namespace bitlens::cli {

/// Streams a model's replies to standard output. With a chat template each reply sees the turns
/// before it; without one each prompt is continued by itself. Pictures come before the text of the
/// first message, or in a raw prompt stand where their markers do.
class Conversation {
 public:
  Conversation(const Model& model, const RunCommand& command);

  bool is_raw() const { return !template_; }

  /// Prints the reply to `text`, then its speed on standard error. Ctrl-C cuts it short. If this
  /// throws, the conversation is as it was.
  void reply(const std::string& text, std::optional<int64_t> max_tokens);

 private:
  std::vector<Token> encode(const std::vector<Message>& turns) const;
  std::string render(std::vector<Message> turns) const;
  std::string with_images(const std::string& text) const;
  std::vector<int64_t> boundaries(std::vector<Message> turns, std::span<const Token> prompt) const;
  std::vector<Token> encode_to_fit(std::vector<Message>& turns) const;

  Session session_;
  SamplingOptions sampling_;
  std::optional<std::string> system_;
  std::optional<ChatTemplate> template_;
  std::optional<Vision> vision_;  ///< Set if there are pictures.
  std::vector<PreparedImage> images_;
  std::vector<Message> turns_;  ///< The user's and the assistant's, alternating.
};

}  // namespace bitlens::cli
