// The body of a request to either route, and the first steps of its reply.

#include "fuzz/target.h"
#include "server/openai/api.h"

void bitlens::testing::try_input(std::string_view input) {
  static const Model model =
      Model::load(fixture("models/qwen2-mlx-8bit/model"), {.threads = 1, .context = 256});
  static const ChatTemplate chat(
      R"({{ tools | length if tools }}{{ '<think></think>' if enable_thinking is false }}
    {% for call in messages[-1].tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %})");
  static server::Api api({model, "model", chat, {{"v", Steering{{{1, std::vector(128, 1.0F)}}}}}},
                         {});
  int turns = 0;
  api.complete(input, input.find("messages") != std::string_view::npos)
      ->deliver([](std::string_view /*text*/) { return true; }, [&] { return ++turns > 6; });
}
