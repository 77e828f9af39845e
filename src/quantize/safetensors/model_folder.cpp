#include <fnmatch.h>

#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/files.h"
#include "base/os/staged_folder.h"
#include "base/text/json.h"
#include "base/text/strings.h"
#include "quantize/writers.h"

namespace bitlens {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kShardBytes = 5'000'000'000;

bool matches_any(const std::string& name, std::initializer_list<const char*> patterns) {
  return std::ranges::any_of(
      patterns, [&](const char* pattern) { return fnmatch(pattern, name.c_str(), 0) == 0; });
}

bool is_copied(const std::string& name) {
  return matches_any(
      name, {"tokenizer*.json", "tokenizer.model", "special_tokens_map.json", "added_tokens.json",
             "vocab.json", "merges.txt", "tekken.json", "chat_template.*", "generation_config.json",
             "*processor_config.json", "LICENSE*", "NOTICE*"});
}

std::string spell_config(const OrderedJson& config) {
  std::string text = config.dump(2) + "\n";
  for (const std::string_view word : kNonFiniteWords)
    text = replace_substrings(text, fmt::format(" \"{}\"", word), fmt::format(" {}", word));
  return text;
}

/// Writes the header, and gives each tensor its offset. Wider elements go first, so that every
/// tensor is aligned although the format allows no gaps.
void start_safetensors(std::span<Piece> pieces, const char* framework, StagedFile& file) {
  Json header = {{"__metadata__", {{"format", framework}}}};
  uint64_t size = 0;
  for (const std::string_view bits : {"32", "16", "8"}) {
    for (Piece& piece : pieces) {
      for (OutputTensor& tensor : piece.tensors) {
        if (!tensor.type.ends_with(bits)) continue;
        tensor.offset = size;
        size += piece.rows() * tensor.row_bytes;
        header[tensor.name] = {{"dtype", tensor.type},
                               {"shape", tensor.shape},
                               {"data_offsets", {tensor.offset, size}}};
      }
    }
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), 8), ' ');
  const uint64_t length = text.size();
  file.append({reinterpret_cast<const char*>(&length), sizeof length});
  file.append(text);
  for (Piece& piece : pieces) {
    for (OutputTensor& tensor : piece.tensors) tensor.offset += sizeof length + length;
  }
}

std::vector<std::span<Piece>> cut_into_shards(std::span<Piece> pieces) {
  std::vector<std::span<Piece>> shards;
  while (!pieces.empty()) {
    size_t count = 0;
    // A constant stays with the matrix that it describes, where loaders look for it.
    for (uint64_t bytes = 0;
         count < pieces.size() && (bytes < kShardBytes || !pieces[count].matrix); ++count)
      bytes += pieces[count].bytes();
    shards.push_back(pieces.first(count));
    pieces = pieces.subspan(count);
  }
  return shards;
}

}  // namespace

bool belongs_in_model_folder(const std::string& name) {
  return is_copied(name) ||
         matches_any(name, {"config.json", "model*.safetensors", "model.safetensors.index.json"});
}

QuantizeResult write_model_folder(const Source& source, const fs::path& output,
                                  const QuantizeOptions& options) {
  const bool is_mlx = source.recipe.preset().scheme == Scheme::mlx;
  const char* format = is_mlx ? "MLX" : "bitsandbytes";
  const fs::path from = source.checkpoint.path;
  if (source.is_gguf()) {
    fail("{}: {} needs the config and tokenizer files that GGUF lacks; start from safetensors",
         from.string(), format);
  }
  OrderedJson config = parse_ordered_json(quote_non_finite(read_model_text(from / "config.json")));
  if (source.spec.head && config.value("tie_word_embeddings", OrderedJson()) == true)
    config["tie_word_embeddings"] = false;
  // transformers goes by a shell's setting, and mlx-lm by its decoder's.
  if (config.value("text_config", OrderedJson()).is_object()) {
    config["tie_word_embeddings"] = !source.spec.head;
    config["text_config"]["tie_word_embeddings"] = !source.spec.head;
  }
  std::vector<Piece> pieces = (is_mlx ? plan_mlx : plan_bitsandbytes)(source, config);

  StagedFolder folder(output);
  folder.add("config.json").append(spell_config(config));
  for (const fs::directory_entry& entry : fs::directory_iterator(from)) {
    const std::string name = entry.path().filename();
    if (is_copied(name) && entry.is_regular_file())
      folder.add(name).append(read_file(entry.path()));
  }

  PieceWriter writer(pieces, options);
  Json index = {{"metadata", {{"total_size", writer.totals(format).tensor_bytes}}}};
  const std::vector<std::span<Piece>> shards = cut_into_shards(pieces);
  for (size_t number = 0; number < shards.size(); ++number) {
    const std::string name = shards.size() == 1 ? "model.safetensors"
                                                : fmt::format("model-{:05}-of-{:05}.safetensors",
                                                              number + 1, shards.size());
    StagedFile& file = folder.add(name);
    start_safetensors(shards[number], is_mlx ? "mlx" : "pt", file);
    for (const Piece& piece : shards[number]) {
      writer.write(piece, file);
      for (const OutputTensor& tensor : piece.tensors) index["weight_map"][tensor.name] = name;
    }
  }
  if (shards.size() > 1) folder.add("model.safetensors.index.json").append(index.dump(2) + "\n");
  folder.commit();
  return writer.totals(format);
}

}  // namespace bitlens
