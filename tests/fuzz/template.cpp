// A chat template.

#include "fuzz/target.h"

void bitlens::testing::try_input(std::string_view input) {
  ChatTemplate(std::string(input), "<s>", "</s>").render_json(R"({
    "messages": [{"role": "user", "content": " a "}, {"role": "assistant", "content": null,
      "tool_calls": [{"function": {"name": "f", "arguments": {"x": [1, 2.5]}}}]}],
    "tools": [{"name": "f"}], "add_generation_prompt": true})");
}
