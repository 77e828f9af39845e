// A route, a zero byte and a body; and the first steps of its reply.

#include "fuzz/target.h"
#include "server/api.h"

namespace {

/// Leaves after a few updates.
class BriefClient final : public bitlens::server::Client {
 public:
  void stream(std::string_view /*events*/) override {}
  bool has_left() override { return ++turns_ > 6; }

 private:
  int turns_ = 0;
};

}  // namespace

void bitlens::testing::try_input(std::string_view input) {
  static const Model model =
      Model::load(fixture("models/qwen2-mlx-8bit/model"), {.threads = 1, .context = 256});
  static const ChatTemplate chat(
      R"({{ tools[0].function.name if tools }}{% for message in messages %}{{ message.content }}
    {% for call in message.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}
    {% endfor %}{{ '<think></think>' if enable_thinking is false }})");
  static server::Api api({.name = "model",
                          .model = model,
                          .format = reply::ChatFormat(chat, model.tokenizer()),
                          .steering = {{"v", Steering{{{1, std::vector(128, 1.0F)}}}}}},
                         {});
  BriefClient client;
  const std::string_view route = take_part(input);
  api.post(route, input, client);
}
