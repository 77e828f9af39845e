#include "hub/selection.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "hub/names.h"

namespace bitlens::hub {
namespace {

/// The usual balance of size and quality first, then upwards in size.
constexpr std::array kDefaultQuants = {"Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q5_K_S", "Q5_0",
                                       "Q5_1",   "Q6_K",   "Q8_0", "BF16",   "F16",    "F32"};

/// A file name as "STEM[-00001-of-00003].EXTENSION".
struct PartName {
  std::string stem;
  std::string extension;
  int parts = 0;  ///< 0 if the name has no part number.
};

PartName split_part_name(const std::string& path) {
  constexpr std::string_view kPattern = "-#####-of-#####";
  const size_t dot = path.rfind('.');
  PartName name{path.substr(0, dot), path.substr(dot)};
  if (dot < kPattern.size()) return name;
  const auto fits = [](char wanted, char c) {
    return wanted == '#' ? c >= '0' && c <= '9' : c == wanted;
  };
  const size_t start = dot - kPattern.size();
  if (std::ranges::equal(kPattern, name.stem.substr(start), fits)) {
    name.parts = std::stoi(name.stem.substr(dot - 5));
    name.stem.resize(start);
  }
  return name;
}

void require_file(const FileSet& files, const std::string& path) {
  if (!files.contains(path)) fail("the weight file {} is missing", path);
}

/// `path` and, if it is one part of a split model, all the other parts.
std::vector<std::string> all_parts(const FileSet& files, const std::string& path) {
  const PartName name = split_part_name(path);
  if (name.parts == 0) return {path};
  std::vector<std::string> parts;
  for (int part = 1; part <= name.parts; ++part) {
    parts.push_back(
        fmt::format("{}-{:05}-of-{:05}{}", name.stem, part, name.parts, name.extension));
    require_file(files, parts.back());
  }
  return parts;
}

/// One file of each GGUF model, by upper-case stem.
using GgufModels = std::map<std::string, std::string>;

/// Whether a file is GGUF, and neither a vision projector nor an importance matrix.
bool is_gguf_of_text_weights(const std::string& path) {
  const std::string upper = to_upper(path);
  return path.ends_with(".gguf") && upper.find("MMPROJ") == std::string::npos &&
         !upper.ends_with("IMATRIX.GGUF");
}

enum class Draft { no, perhaps, yes };

/// Whether a file is a draft head for speculative decoding, by its name.
Draft judge_draft(const std::string& path) {
  const std::string name = path.substr(path.rfind('/') + 1);
  Draft verdict = Draft::no;
  for (const std::string_view mark : {"mtp-", "dflash-", "eagle3-", "dspark-"}) {
    if (to_upper(name).starts_with(to_upper(mark))) return Draft::yes;
    // Whole models that include such a head are named like this too.
    if (name.find(mark) != std::string::npos) verdict = Draft::perhaps;
  }
  return verdict;
}

GgufModels find_gguf_models(const FileSet& files) {
  for (const Draft allowed : {Draft::no, Draft::perhaps}) {
    GgufModels models;
    for (const std::string& path : files) {
      if (!is_gguf_of_text_weights(path) || judge_draft(path) != allowed) continue;
      // A whole file sorts after, and so replaces, a split copy of it.
      models[to_upper(split_part_name(path).stem)] = path;
    }
    if (!models.empty()) return models;
  }
  return {};
}

/// 3 for the whole name, 2 for its last word, 1 for another word, 0 for no match. An underscore
/// does not end a word, so Q4_K does not match Q4_K_M.
int match_strength(const std::string& stem, const std::string& path, const std::string& label) {
  if (stem == label || to_upper(path) == label) return 3;
  int strength = 0;
  for (size_t at = stem.find(label); at != std::string::npos; at = stem.find(label, at + 1)) {
    const size_t end = at + label.size();
    if (at > 0 && std::string_view("-._/").find(stem[at - 1]) == std::string_view::npos) continue;
    if (end == stem.size()) return 2;
    if (std::string_view("-./").find(stem[end]) != std::string_view::npos) strength = 1;
  }
  return strength;
}

std::vector<std::string> best_matches(const GgufModels& models, const std::string& label) {
  std::vector<std::string> matches;
  int best = 1;
  for (const auto& [stem, path] : models) {
    const int strength = match_strength(stem, path, label);
    if (strength > best) matches.clear();
    if (strength >= best) matches.push_back(path);
    best = std::max(best, strength);
  }
  return matches;
}

/// Each model's label where that picks it alone, else its file name.
std::string list_choices(const GgufModels& models) {
  std::string choices;
  for (const auto& [stem, path] : models) {
    const std::string label = stem.substr(stem.find_last_of("-./") + 1);
    if (!choices.empty()) choices += ", ";
    choices += best_matches(models, label) == std::vector{path} ? label : path;
  }
  return choices;
}

/// The safetensors at the top level, less any other copy of the weights beside "model*".
std::vector<std::string> top_level_safetensors(const FileSet& files) {
  std::vector<std::string> found;
  for (const std::string& path : files) {
    if (path.ends_with(".safetensors") && path.find('/') == std::string::npos) {
      found.push_back(path);
    }
  }
  const auto is_other = [](const std::string& path) { return !path.starts_with("model"); };
  if (!std::ranges::all_of(found, is_other)) std::erase_if(found, is_other);
  return found;
}

}  // namespace

bool prefers_gguf(const FileSet& files) {
  const bool has_safetensors =
      files.contains("config.json") && !top_level_safetensors(files).empty();
  return !has_safetensors && !find_gguf_models(files).empty();
}

std::vector<std::string> select_gguf(const FileSet& files, std::string_view quant) {
  if (const std::string path(quant); files.contains(path) && is_gguf_of_text_weights(path)) {
    return all_parts(files, path);
  }
  const GgufModels models = find_gguf_models(files);
  if (models.empty()) fail("there is no GGUF file for ':{}' to pick", quant);

  std::vector<std::string> matches;
  if (!quant.empty()) {
    matches = best_matches(models, to_upper(quant));
    if (matches.size() != 1) {
      fail("{} GGUF file matches '{}'; the choices are {}",
           matches.empty() ? "no" : "more than one", quant, list_choices(models));
    }
  } else if (models.size() == 1) {
    matches = {models.begin()->second};
  } else {
    for (const char* label : kDefaultQuants) {
      if (matches.empty()) matches = best_matches(models, label);
    }
    if (matches.size() != 1) {
      fail("add :QUANT to the name to pick a GGUF file; the choices are {}", list_choices(models));
    }
  }
  return all_parts(files, matches.front());
}

std::vector<std::string> select_tokenizer_files(const FileSet& files) {
  std::vector<std::string> found;
  for (const char* name : {"tokenizer.model", "tokenizer.json"}) {
    if (files.contains(name)) found.emplace_back(name);
  }
  if (!found.empty()) return found;
  if (files.contains("tekken.json")) return {"tekken.json"};
  if (files.contains("vocab.json") && files.contains("merges.txt"))
    return {"merges.txt", "vocab.json"};
  return {};
}

std::vector<std::string> select_text_files(const FileSet& files) {
  std::vector<std::string> found;
  for (const char* name :
       {"config.json", "quantize_config.json", "hf_quant_config.json", "adapter_config.json",
        "hadamard_packing.json", "generation_config.json", "tokenizer_config.json",
        "special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "chat_template.json",
        "additional_chat_templates/tool_use.jinja", "preprocessor_config.json",
        "processor_config.json", "modules.json", "sentence_bert_config.json",
        "config_sentence_transformers.json", "1_Pooling/config.json"}) {
    if (files.contains(name)) found.emplace_back(name);
  }
  const std::vector<std::string> tokenizer = select_tokenizer_files(files);
  found.insert(found.end(), tokenizer.begin(), tokenizer.end());
  return found;
}

std::vector<std::string> select_shards(const FileSet& files, const FileSet& indexed) {
  if (std::ranges::any_of(indexed, [&](const std::string& path) { return files.contains(path); })) {
    for (const std::string& path : indexed) require_file(files, path);
    return {indexed.begin(), indexed.end()};
  }
  std::vector<std::string> shards = top_level_safetensors(files);
  if (shards.empty()) fail("there are no GGUF or safetensors weights");
  all_parts(files, shards.front());  // Throws if one is missing.
  return shards;
}

}  // namespace bitlens::hub
