// config.json, the header of model.safetensors, and its data, with a zero byte after each of the
// first two.

#include "fuzz/header_mutator.h"
#include "fuzz/target.h"

void bitlens::testing::try_input(std::string_view input) {
  const TemporaryFolder folder;
  folder.write("config.json", take_part(input));
  const std::string_view header = take_part(input);
  const uint64_t length = header.size();
  std::string file(reinterpret_cast<const char*>(&length), sizeof length);
  folder.write("model.safetensors", file.append(header).append(input));
  try_checkpoint(folder.path());
}
