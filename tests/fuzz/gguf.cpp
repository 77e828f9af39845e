// A GGUF file: as a model, as a tokenizer and as steering vectors.

#include "fuzz/header_mutator.h"
#include "fuzz/target.h"

void bitlens::testing::try_input(std::string_view input) {
  const TemporaryFolder folder;
  const std::filesystem::path file = folder.write("model.gguf", input);
  try_checkpoint(file);
  allow_refusal([&] { Steering::load(file); });
  allow_refusal([&] { ChatTemplate::load(file); });
  try_tokenizer(file);
}
