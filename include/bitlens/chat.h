#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace bitlens {

struct Message {
  std::string role;  ///< "system", "user", "assistant" or "tool".
  std::string content;
};

/// A model's own Jinja chat template. Copies are cheap, and one may be used from many threads.
class ChatTemplate {
 public:
  /// Compiles `source`. The two spellings are the template's `bos_token` and `eos_token`.
  explicit ChatTemplate(const std::string& source, std::string bos_token = "",
                        std::string eos_token = "");

  /// The template of a GGUF file or a model folder, or nothing if the model has none.
  static std::optional<ChatTemplate> load(const std::filesystem::path& model);

  /// The prompt for `messages`, ending where the assistant speaks if `add_generation_prompt`.
  std::string render(std::span<const Message> messages, bool add_generation_prompt = true) const;

  /// The prompt for a JSON object of template variables: `messages`, and any others, such as
  /// `tools`, `add_generation_prompt` (false if absent) or `enable_thinking`.
  std::string render_json(std::string_view variables) const;

  /// Whether its source holds `text`.
  bool mentions(std::string_view text) const;

 private:
  struct State;
  explicit ChatTemplate(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

}  // namespace bitlens
