#include "base/text/mmproj_names.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "base/text/strings.h"

namespace bitlens {
namespace {

std::string lower_name(std::string_view path) {
  std::string name(path.substr(path.rfind('/') + 1));
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name;
}

/// The letters and digits of a name, less the words that tell no model from another.
std::string telling_letters(std::string name) {
  for (const std::string_view word : {"mmproj", "model", ".gguf"})
    name = replace_substrings(name, word, "");
  std::erase_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return name;
}

}  // namespace

bool is_mmproj_name(std::string_view path) {
  return path.ends_with(".gguf") && lower_name(path).find("mmproj") != std::string::npos;
}

std::string choose_mmproj(std::string_view model, std::span<const std::string> paths) {
  constexpr std::array<std::string_view, 6> kTypes = {"q8_0", "fp32", "f32",
                                                      "bf16", "fp16", "f16"};  // Best last.
  const std::string owner = telling_letters(lower_name(model));
  std::string best;
  std::pair<int64_t, int64_t> best_rank(-1, -1);
  for (const std::string& path : paths) {
    if (!is_mmproj_name(path)) continue;
    const std::string name = lower_name(path);
    const auto* type = std::ranges::find_if(
        kTypes, [&](std::string_view word) { return name.find(word) != std::string::npos; });
    const std::string rest =
        telling_letters(type != kTypes.end() ? replace_substrings(name, *type, "") : name);
    const bool is_size = rest.size() > 1 && rest.find_first_not_of("0123456789") == rest.size() - 1;
    const bool fits = is_size ? owner.find(rest) != std::string::npos : owner.starts_with(rest);
    const std::pair<int64_t, int64_t> rank(std::ssize(rest), type - kTypes.begin());
    if (!fits || rank <= best_rank) continue;
    best = path;
    best_rank = rank;
  }
  return best;
}

}  // namespace bitlens
