#include "families/gguf/contents.h"

#include "base/error.h"

namespace bitlens {

void GgufContents::rename_key(const std::string& from, const std::string& to) {
  if (!keys.contains(from)) return;
  if (keys.contains(to) && keys[to] != keys[from]) fail("the keys {} and {} disagree", from, to);
  keys[to] = keys[from];
  keys.erase(from);
}

void GgufContents::rename_tensors(std::string_view from, std::string_view to) const {
  const std::string words = fmt::format(".{}.", from);
  StoredTensors renamed;
  for (const auto& [name, tensor] : tensors) {
    std::string own = name;
    if (const size_t start = fmt::format(".{}.", name).find(words); start != std::string::npos)
      own.replace(start, from.size(), to);
    if (!renamed.emplace(own, tensor).second) fail("{} is stored twice", own);
  }
  tensors = std::move(renamed);
}

}  // namespace bitlens
