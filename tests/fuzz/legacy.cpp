// A GGML, GGMF or GGJT file.

#include "fuzz/header_mutator.h"
#include "fuzz/target.h"

void bitlens::testing::try_input(std::string_view input) {
  const TemporaryFolder folder;
  const std::filesystem::path file = folder.write("model.bin", input);
  try_checkpoint(file);
  try_tokenizer(file);
}
