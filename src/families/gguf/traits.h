#pragma once

// The terms in which a family says how GGUF stores it.

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "families/gguf/contents.h"
#include "families/gguf/outline.h"

namespace bitlens {

/// What a key is written as: not at all, a count (u32), a number, a flag, a text, or a list of
/// counts or of flags.
using GgufValue = std::variant<std::monostate, int64_t, float, bool, std::string,
                               std::vector<int32_t>, std::vector<uint8_t>>;

/// One key of GGUF, in both directions.
struct GgufKey {
  std::string_view name;  ///< After the architecture's prefix.
  /// Reading: its place in config.json, as a JSON pointer. Empty: it changes nothing.
  std::string_view setting;
  /// Writing: its value for a model. Null: it is only read.
  GgufValue (*value)(const ModelOutline& model) = nullptr;
};

/// `value`, or no key unless `is_written`.
GgufValue written_if(bool is_written, GgufValue value);

/// One count if all layers agree, and otherwise a list.
GgufValue count_per_layer(const std::vector<int32_t>& counts);

// Values for a family's table of keys.

GgufValue never_written(const ModelOutline& model);
/// A flag for each layer, set if it has a window.
GgufValue sliding_layers(const ModelOutline& model);
/// n, if every nth layer has no window. No key if none has a window.
GgufValue sliding_period(const ModelOutline& model);

/// A tensor of divisors for RoPE's frequencies, which is how GGUF stores some kinds of scaling.
struct RopeDivisors {
  std::string_view tensor;
  std::vector<float> frequencies;  ///< What the divisors must give.
};

struct GgufTraits {
  std::string_view architecture;  ///< `general.architecture`. Empty: the family's name.
  std::vector<std::string_view> other_architectures;  ///< Further names that are read as this.

  /// Another family's architecture, if this one is written as that, with that one's traits.
  std::string_view written_as;
  /// Whether a file of the architecture `written_as` holds this family. Null: none does.
  bool (*recognizes)(const Config& config) = nullptr;

  bool has_fused_qkv = false;  ///< attn_qkv is one module of the family, and is not cut apart.
  bool permutes_qk = false;    ///< The rows of q and k are ordered for RoPE on adjacent pairs.
  /// Endings of the names of tensors that have no ".weight".
  std::vector<std::string_view> bare_tensors;

  /// Its own keys. An entry for a common key replaces the `setting` or the `value` that it gives.
  std::vector<GgufKey> keys;
  bool lends_keys = false;  ///< Files of other architectures may have its keys too.

  // Reading.

  /// Makes what another converter wrote, such as Ollama's, into what llama.cpp's would have.
  void (*restate)(GgufContents& file) = nullptr;
  std::string_view defaults = "{}";  ///< What llama.cpp takes for absent settings, in JSON.
  /// Adds the settings that llama.cpp infers, once the keys are translated.
  void (*complete_config)(Json& config, const StoredTensors& tensors) = nullptr;

  // Writing.

  /// Why a model cannot be written, or nothing if it can.
  std::string_view (*why_unwritable)(const ModelOutline& model) = nullptr;
  std::vector<RopeDivisors> (*rope_divisors)(const ModelOutline& model) = nullptr;
  bool window_is_ignored = false;  ///< By llama.cpp, which earns a warning.
  /// `tokenizer.ggml.model` for merges that are not of bytes. Empty: they become scores.
  std::string_view merging_tokenizer;
};

}  // namespace bitlens
