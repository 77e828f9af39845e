// tokenizer_config.json, a zero byte, and then tokenizer.json or tokenizer.model.

#include "fuzz/target.h"

void bitlens::testing::try_input(std::string_view input) {
  const TemporaryFolder folder;
  folder.write("tokenizer_config.json", take_part(input));
  folder.write(input.starts_with('{') ? "tokenizer.json" : "tokenizer.model", input);
  try_tokenizer(folder.path());
}
