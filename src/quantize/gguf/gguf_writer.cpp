#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "base/text/strings.h"
#include "checkpoint/containers/gguf_file.h"
#include "families/gguf/attention_rows.h"
#include "families/gguf/reading.h"
#include "families/gguf/writing.h"
#include "families/registry.h"
#include "quantize/gguf/gguf_settings.h"
#include "quantize/gguf/gguf_vocabulary.h"
#include "quantize/gguf/mmproj.h"
#include "quantize/writers.h"

namespace bitlens {
namespace {

/// Where each row of a group comes from.
std::vector<int64_t> gguf_row_order(const ModelSpec& spec, const MatrixGroup& group, int64_t rows) {
  if ((group.role == "q" || group.role == "k") && written_in_gguf_as(spec).gguf.permutes_qk) {
    const AttentionBlock& attention = *outline_layer(spec.stack.layers[*group.layer]).attention;
    if (attention.rope->pairing == Pairing::halves)
      return permuted_qk_rows(rows, attention.head_width);
  }
  std::vector<int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

void add_group_pieces(const Source& source, const MatrixGroup& group, std::vector<Piece>& pieces) {
  const StoredMatrixPtr stacked = source.stacked(group);
  const std::vector<int64_t> order = gguf_row_order(source.spec, group, stacked->rows());
  const StoredMatrixPtr matrix =
      quantize(select_rows(stacked, order), source.quantization_of(group));
  const std::string name = group.gguf_name() + ".weight";
  const std::vector<int64_t> shape = group.shape();
  if (matrix->is_quantized()) {
    pieces.push_back(Piece::ggml_blocks(name, shape, matrix));
  } else if (group.role == "router" || group.role == "positions") {  // llama.cpp expects f32.
    pieces.push_back(Piece::floats(name, shape, matrix->decode()));
  } else {
    pieces.push_back(Piece::dense(name, shape, matrix));
  }

  if (!group.first().has_bias) return;
  std::vector<float> biases;
  for (const RoleSpec& part : group.parts) {
    const std::vector<float>& own = source.weights.linears.at(part.linear).bias;
    biases.insert(biases.end(), own.begin(), own.end());
  }
  std::vector<float> ordered;
  ordered.reserve(order.size());
  for (const int64_t row : order) ordered.push_back(biases[row]);
  pieces.push_back(Piece::floats(group.gguf_name() + ".bias", {std::ssize(ordered)}, ordered));
}

Piece small_piece(const Source& source, const Source::Small& small) {
  const bool is_converted = source.is_gguf();
  std::vector<float> values = small.tensor.matrix->decode();
  for (float& value : values) {
    if (!is_converted && small.norm != nullptr && small.norm->adds_one) value += 1;
    if (!is_converted && small.array != nullptr && small.array->is_log_decay)
      value = -std::exp(value);
  }
  std::vector<int64_t> shape = {std::ssize(values)};
  if (small.array != nullptr && small.array->depth > 1)
    shape = {small.array->channels, small.array->depth};
  std::string name = small.name.gguf;
  const auto ends_name = [&](std::string_view ending) { return name.ends_with(ending); };
  if (std::ranges::none_of(written_in_gguf_as(source.spec).gguf.bare_tensors, ends_name))
    name += small.suffix;
  return Piece::floats(name, shape, values);
}

/// Returns the tensors that belong with the settings.
std::vector<Piece> copy_settings(const Source& source, GgufHeader& header) {
  const GgufFile file = GgufFile::open(source.checkpoint.path);
  if (file.stored_metadata.empty())
    fail("{}: expected GGUF version 2 or 3, found an older file", file.path);
  for (const auto& [key, value] : file.stored_metadata) {
    if (!key.starts_with("split.") && key != "general.alignment")
      header.set_stored(key, value.text());
  }
  // Without a vocabulary, llama.cpp has only this to go by.
  header.set_count(file.metadata["general.architecture"].get<std::string>() + ".vocab_size",
                   source.spec.vocabulary());
  std::vector<Piece> pieces;
  for (const auto& [name, tensor] : source.checkpoint.tensors) {
    if (name.starts_with("rope_"))
      pieces.push_back(Piece::floats(name, tensor.shape, tensor.matrix->decode()));
  }
  return pieces;
}

/// The file must read back as the same model. Only its header and small tensors are needed.
void check_reading(const Source& source, const StagedFile& file) {
  const std::string staged = file.staged_path();
  try {
    const Checkpoint checkpoint = open_gguf_checkpoint(staged);
    const ModelSpec spec = describe_model(checkpoint);
    bind_weights(spec, checkpoint);
    check_same_mathematics(source.spec, spec);
  } catch (const Error& error) {
    fail("{}: GGUF cannot describe this {} model: {}", source.checkpoint.path, source.spec.family,
         replace_substrings(error.what(), staged + ": ", ""));
  }
}

}  // namespace

QuantizeResult write_gguf(const Source& source, const std::filesystem::path& output,
                          const QuantizeOptions& options) {
  const std::filesystem::path from = source.checkpoint.path;
  GgufHeader header;
  std::vector<Piece> pieces =
      source.is_gguf() ? copy_settings(source, header) : write_gguf_settings(source.spec, header);
  const bool has_new_vocabulary =
      !source.is_gguf() && describe_vocabulary(from, source.spec, header);
  // Readers know some tokenizers only by this name.
  if (!source.is_gguf()) header.set_text("general.name", source.spec.family);
  header.set_count("general.file_type", source.recipe.preset().gguf_file_type);
  header.set_count("general.quantization_version", 2);
  for (const MatrixGroup& group : source.groups) add_group_pieces(source, group, pieces);
  for (const Source::Small& small : source.small_tensors())
    pieces.push_back(small_piece(source, small));

  std::optional<StagedFile> mmproj;
  std::vector<Piece> tower_pieces;
  if (writes_mmproj(source)) {
    const std::string architecture(written_in_gguf_as(source.spec).gguf_architecture());
    for (const auto& [key, count] : source.vision.value().decoder_counts)
      header.set_count(fmt::format("{}.{}", architecture, key), count);
    tower_pieces = start_mmproj(source, mmproj.emplace(mmproj_beside(output)));
  } else if (source.vision) {
    log(LogLevel::warning, "the vision tower is left out: llama.cpp has no mmproj of its kind");
  }

  StagedFile file(output);
  header.start_file(pieces, file);
  std::vector<Piece> all = pieces;
  all.insert(all.end(), tower_pieces.begin(), tower_pieces.end());
  PieceWriter writer(all, options);
  if (mmproj) {
    for (const Piece& piece : tower_pieces) writer.write(piece, *mmproj);
    check_mmproj(source, *mmproj);
  }
  for (const Piece& piece : pieces) {
    if (!piece.matrix) writer.write(piece, file);
  }
  check_reading(source, file);
  if (has_new_vocabulary) compare_vocabularies(from, file.staged_path());
  for (const Piece& piece : pieces) {
    if (piece.matrix) writer.write(piece, file);
  }
  if (mmproj) mmproj->commit();
  file.commit();
  QuantizeResult result = writer.totals("GGUF");
  if (mmproj) result.mmproj = mmproj_beside(output);
  return result;
}

}  // namespace bitlens
