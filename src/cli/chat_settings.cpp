#include "cli/chat_settings.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/terminal/input.h"

namespace bitlens::cli {

std::optional<reply::ChatFormat> choose_format(const Model& model, const ChatFlags& flags) {
  const Tokenizer& tokenizer = model.tokenizer();
  if (!flags.template_file) {
    const std::optional<ChatTemplate>& own = model.chat_template();
    return own ? std::optional(reply::ChatFormat(*own, tokenizer)) : std::nullopt;
  }
  const auto spell = [&](std::optional<Token> token) {
    return token ? tokenizer.piece(*token) : "";
  };
  const std::string source = read_text_file(*flags.template_file);
  return with_context(*flags.template_file, [&] {
    return reply::ChatFormat(ChatTemplate(source, spell(tokenizer.bos()), spell(tokenizer.eos())),
                             tokenizer);
  });
}

OrderedJsonField template_variables(const ChatFlags& flags) {
  OrderedJson variables = OrderedJson::object();
  if (flags.reasoning_effort) reply::set_reasoning_effort(*flags.reasoning_effort, variables);
  if (flags.thinks) reply::set_thinking(*flags.thinks, variables);
  try {
    const OrderedJsonField given = OrderedJsonField::parse(flags.template_variables.value_or("{}"));
    for (const auto& [name, value] : given.members()) {
      if (name == "messages" || name == "tools" || name == "add_generation_prompt")
        value.refuse("bitlens sets this variable");
      variables[name] = value.json();
    }
  } catch (const Error& error) {
    throw UsageError(fmt::format("--chat-template-kwargs: {}", error.what()));
  }
  return OrderedJsonField(std::move(variables));
}

void check_sampling(const SamplingFlags& flags) {
  try {
    const Sampler sampler(flags.over({}));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

SamplingOptions choose_sampling(const SamplingFlags& flags, const SamplingOptions& defaults,
                                const std::filesystem::path& model) {
  return flags.over(flags.from_checkpoint ? recommended_sampling(model, defaults) : defaults);
}

}  // namespace bitlens::cli
