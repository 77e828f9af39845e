// A legacy file holds a Llama: a magic number, seven sizes, the vocabulary, and then tensors to its
// end, each after a header of its own.

#include "checkpoint/containers/legacy_file.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"
#include "checkpoint/containers/byte_reader.h"
#include "checkpoint/containers/shapes.h"
#include "encodings/ggml_types.h"

namespace bitlens {
namespace {

// Little-endian numbers, so they are spelled backwards.
constexpr std::string_view kGgmlMagic = "lmgg";
constexpr std::string_view kGgmfMagic = "fmgg";
constexpr std::string_view kGgjtMagic = "tjgg";

struct LegacySizes {
  uint32_t vocabulary;
  uint32_t width;
  uint32_t mlp_multiple;
  uint32_t heads;
  uint32_t layers;
  uint32_t rotated;
  uint32_t file_type;
};

void read_legacy_version(ByteReader& reader, GgufFile& file) {
  const std::string magic = reader.read_text(4);
  file.ggjt_version = 0;
  file.format = magic == kGgmlMagic ? "GGML" : "GGMF";
  if (magic == kGgmlMagic) return;
  const auto version = reader.read<uint32_t>();
  if (magic == kGgmfMagic) {
    if (version != 1) fail("expected GGMF version 1, found {}", version);
    return;
  }
  if (version < 1 || version > 3) fail("expected GGJT version 1 to 3, found {}", version);
  file.ggjt_version = static_cast<int>(version);
  file.format = fmt::format("GGJT {}", version);
}

/// Tokens are stored as the text that they print, and GGUF has SentencePiece's spellings.
void read_legacy_vocabulary(ByteReader& reader, uint32_t size, bool has_scores, Json& metadata) {
  enum TokenType { normal = 1, unknown = 2, control = 3, byte = 6 };
  constexpr const char* kSpecial[] = {"<unk>", "<s>", "</s>"};
  constexpr uint32_t kFirstByte = 3;
  if (3 * size_t{size} > kMostValues) fail("the header has more than {} values", kMostValues);
  metadata["tokenizer.ggml.model"] = "llama";
  for (uint32_t token = 0; token < size; ++token) {
    const std::string text = reader.read_text(reader.read<uint32_t>());
    std::string spelling;
    TokenType type = normal;
    if (token < kFirstByte) {
      spelling = kSpecial[token];
      type = token == 0 ? unknown : control;
    } else if (token < kFirstByte + 256) {
      spelling = fmt::format("<0x{:02X}>", token - kFirstByte);
      type = byte;
    } else {
      for (const char letter : text) spelling += letter == ' ' ? "▁" : std::string(1, letter);
    }
    metadata["tokenizer.ggml.tokens"].push_back(spelling);
    metadata["tokenizer.ggml.token_type"].push_back(type);
    // Llama's pieces are numbered in the order of their scores.
    metadata["tokenizer.ggml.scores"].push_back(has_scores ? reader.read<float>()
                                                           : -static_cast<float>(token));
  }
}

std::string gguf_name_of(std::string name) {
  constexpr std::pair<std::string_view, std::string_view> kRenames[] = {
      {"tok_embeddings.", "token_embd."}, {"layers.", "blk."},
      {"attention_norm.", "attn_norm."},  {"attention.wq.", "attn_q."},
      {"attention.wk.", "attn_k."},       {"attention.wv.", "attn_v."},
      {"attention.wo.", "attn_output."},  {"feed_forward.w1.", "ffn_gate."},
      {"feed_forward.w2.", "ffn_down."},  {"feed_forward.w3.", "ffn_up."}};
  if (name == "norm.weight") return "output_norm.weight";
  for (const auto& [from, to] : kRenames) {
    if (const size_t at = name.find(from); at != std::string::npos)
      name.replace(at, from.size(), to);
  }
  return name;
}

/// In its first days llama.cpp put a row's scales before all its codes, and the header is the same.
/// Read as blocks, such a row has codes in place of most scales, which are then absurd.
void check_rows_are_blocks(const GgmlType& type, const std::byte* row, int64_t columns) {
  for (int64_t block = 0; block < columns / type.block_columns; ++block) {
    const float scale = std::abs(load_unaligned<float>(row + block * type.block_bytes));
    if (scale != 0 && !(scale > 1e-15F && scale < 1e5F)) {
      fail("unsupported encoding: {} with each row's scales before its codes, from March 2023",
           type.name);
    }
  }
}

void read_legacy_tensor(ByteReader& reader, GgufFile& file) {
  const auto dimensions = reader.read<uint32_t>();
  const auto name_length = reader.read<uint32_t>();
  GgufFile::Entry entry{.type = reader.read<uint32_t>()};
  if (dimensions < 1 || dimensions > 2) {
    fail("expected a Llama's tensor of 1 or 2 dimensions at byte {}, found {}", reader.position(),
         dimensions);
  }
  for (uint32_t i = 0; i < dimensions; ++i) entry.shape.push_back(reader.read<uint32_t>());
  std::ranges::reverse(entry.shape);
  entry.stored_name = reader.read_text(name_length);
  entry.name = gguf_name_of(entry.stored_name);
  if (file.ggjt_version > 0) reader.take(-reader.position() % 32);
  entry.offset = reader.position();
  with_context("tensor " + entry.stored_name, [&] {
    const GgmlType& type = find_legacy_ggml_type(entry.type, file.ggjt_version.value_or(0));
    const int64_t columns = entry.shape.back();
    if (element_count(entry.shape) == 0) fail("its shape, {}, is empty", shape_text(entry.shape));
    const std::byte* data =
        reader.take(ggml_bytes(type, element_count(entry.shape) / columns, columns), "its data");
    if (file.format == "GGML" && type.block_columns > 1) check_rows_are_blocks(type, data, columns);
  });
  file.tensors.push_back(std::move(entry));
  check_tensor_count(file.tensors.size());
}

int64_t rows_of(const GgufFile& file, std::string_view name) {
  const auto entry = std::ranges::find(file.tensors, name, &GgufFile::Entry::name);
  if (entry == file.tensors.end())
    fail("only a Llama is read from a {} file, and this has no {}", file.format, name);
  return entry->shape.front();
}

}  // namespace

bool is_legacy_file(const FileBytes& file) {
  const std::string_view magic = file.text().substr(0, 4);
  return magic == kGgmlMagic || magic == kGgmfMagic || magic == kGgjtMagic;
}

void read_legacy_header(GgufFile& file) {
  ByteReader reader(file.bytes);
  read_legacy_version(reader, file);
  const auto sizes = reader.read<LegacySizes>();
  if (sizes.heads == 0 || sizes.width == 0 || sizes.width % sizes.heads != 0) {
    fail("only a Llama is read from a {} file: a width of {} does not make {} heads", file.format,
         sizes.width, sizes.heads);
  }
  read_legacy_vocabulary(reader, sizes.vocabulary, file.format != "GGML", file.metadata);
  while (!reader.at_end()) read_legacy_tensor(reader, file);

  // The header has no KV heads, MLP width, epsilon or context. The first two are in the shapes, and
  // the others are Llama 2's. Nor is a head ever tied, so its absence means a file cut short.
  rows_of(file, "output.weight");
  file.metadata.update({{"general.architecture", "llama"},
                        {"llama.block_count", sizes.layers},
                        {"llama.embedding_length", sizes.width},
                        {"llama.attention.head_count", sizes.heads},
                        {"llama.attention.head_count_kv",
                         rows_of(file, "blk.0.attn_k.weight") / (sizes.width / sizes.heads)},
                        {"llama.feed_forward_length", rows_of(file, "blk.0.ffn_up.weight")},
                        {"llama.attention.layer_norm_rms_epsilon", 1e-5},
                        {"llama.context_length", 4096}});
}

}  // namespace bitlens
