#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace bitlens::hub {

/// Paths inside a repository.
using FileSet = std::set<std::string>;

inline constexpr const char* kShardIndex = "model.safetensors.index.json";

/// Whether to use a GGUF file when no QUANT is given: only if there are no safetensors to use.
bool prefers_gguf(const FileSet& files);

/// Every part, in order, of the GGUF model that `quant` picks: by a label such as "Q4_K_M" or by
/// file name, in any case. An empty `quant` picks a default. Only its exact path picks a draft
/// head. Errors list the choices.
std::vector<std::string> select_gguf(const FileSet& files, std::string_view quant);

/// The files that the vocabulary is read from; none if there is no tokenizer.
std::vector<std::string> select_tokenizer_files(const FileSet& files);

/// The settings of the model, its pictures and its pooling, and its tokenizer and chat templates.
std::vector<std::string> select_text_files(const FileSet& files);

/// The safetensors files: `indexed`, those that the index names, unless it is absent or stale.
std::vector<std::string> select_shards(const FileSet& files, const FileSet& indexed);

}  // namespace bitlens::hub
