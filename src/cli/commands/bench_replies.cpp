#include "cli/commands/bench_replies.h"

#include "base/error.h"
#include "base/text/json_field.h"
#include "bitlens/generate.h"
#include "cli/models.h"
#include "cli/terminal/console.h"
#include "cli/terminal/input.h"

namespace bitlens::cli {
namespace {

std::vector<Token> chat_prompt(const Model& model, std::string_view text) {
  const std::optional<ChatTemplate>& chat = model.chat_template();
  const Message message{"user", std::string(text)};
  return encode_prompt(model.tokenizer(), chat ? chat->render({&message, 1}) : message.content);
}

}  // namespace

std::vector<ReplyTest> time_replies(const Model& model, const std::string& file,
                                    const BenchCommand& command) {
  const std::string text = read_text_file(file);
  std::vector<std::pair<std::string, std::vector<std::vector<Token>>>> kinds;
  with_context(file, [&] {
    for (const auto& [kind, list] : JsonField::parse(text).members()) {
      auto& prompts = kinds.emplace_back(kind, 0).second;
      for (const std::string_view prompt : list.strings())
        prompts.push_back(chat_prompt(model, prompt));
      if (prompts.empty()) list.expected("a list of prompts");
    }
    if (kinds.empty()) fail("expected an object with a list of prompts for each kind");
  });

  const DraftOptions draft = load_draft(model, command.draft);
  const GenerateOptions options{.sampling = {.temperature = 0},
                                .max_tokens = command.generated_tokens};
  std::vector<ReplyTest> tests;
  for (const auto& [kind, prompts] : kinds) {
    show_status("replying");
    ReplyTest& test = tests.emplace_back(ReplyTest{kind});
    for (int64_t run = 0; run < command.repetitions.value_or(1); ++run) {
      for (const std::vector<Token>& prompt : prompts) {
        Session session(model);  // It starts with nothing measured, as `run` does.
        session.speculate(draft);
        const Generation reply = generate(session, prompt, options);
        test.tokens += reply.generation_steps;
        test.seconds += reply.generation_seconds;
        test.guesses.drafted += reply.draft_counts.drafted;
        test.guesses.accepted += reply.draft_counts.accepted;
      }
    }
  }
  return tests;
}

}  // namespace bitlens::cli
