#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "checkpoint/checkpoint.h"

namespace bitlens {

/// A GGUF file before it is translated, which a family may restate in llama.cpp's terms.
struct GgufContents {
  std::string architecture;
  bool is_by_ollama = false;
  Json keys = Json::object();  ///< Those of the architecture, less its prefix.
  StoredTensors& tensors;

  /// Does nothing without the key `from`. Throws if `to` is there too, with another value.
  void rename_key(const std::string& from, const std::string& to);

  /// Replaces `from`, one or more whole words of a tensor's name, wherever it occurs.
  void rename_tensors(std::string_view from, std::string_view to) const;
};

}  // namespace bitlens
