#pragma once

// A target defines try_input(). Whatever the input, that may only return or throw an Error.

#include <cstdint>
#include <string_view>

#include "bitlens/bitlens.h"
#include "support/files.h"

namespace bitlens::testing {

void try_input(std::string_view input);

template <class Work>
void allow_refusal(const Work& work) {
  try {
    work();
  } catch (const Error&) {
    return;
  }
}

/// The text up to the first zero byte, which is taken off `input` with it.
inline std::string_view take_part(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find('\0'));
  input.remove_prefix(std::min(part.size() + 1, input.size()));
  return part;
}

inline void try_tokenizer(const std::filesystem::path& path) {
  const Tokenizer tokenizer = Tokenizer::load(path);
  tokenizer.decode(tokenizer.encode("<s>It's  12 caf\u00e9s\n\u4f60<|im_end|>"), true);
}

inline void try_checkpoint(const std::filesystem::path& path) {
  allow_refusal([&] {
    Session session(Model::load(path, {.threads = 1, .context = 8}));
    session.feed(std::vector<Token>{0, 1});
  });
}

}  // namespace bitlens::testing

// NOLINTNEXTLINE(misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  bitlens::set_log_handler([](bitlens::LogLevel /*level*/, std::string_view /*message*/) {});
  bitlens::testing::allow_refusal([&] {
    bitlens::testing::try_input({reinterpret_cast<const char*>(data), size});
  });
  return 0;
}
