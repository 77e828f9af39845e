#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bitlens/chat.h"
#include "bitlens/inspect.h"
#include "bitlens/profile.h"
#include "bitlens/tokenizer.h"
#include "bitlens/types.h"

namespace bitlens {

struct LoadOptions {
  /// The activations' type. Unset: the embedding's if that is stored as F16 or BF16, else f32.
  std::optional<DType> dtype;
  Math math = Math::fast;
  /// The KV cache's type. Unset: `dtype`, except that f32 with fast math uses f16.
  std::optional<DType> kv_dtype;
  std::string device = "cpu";
  /// 0: as many as the affinity mask and the cgroup allow.
  int threads = 0;
  /// The most tokens in a session. 0: what the model was trained for. Memory is taken as it fills.
  int64_t context = 0;
  /// Tokens per step. It changes speed and memory, never a result.
  int64_t batch_size = 512;
  /// One of quantize_recipes(), applied to an unquantized checkpoint as it loads. Empty: none.
  std::string quantize;
};

/// A loaded model's sizes, and its options with every default filled in.
struct ModelInfo {
  ModelShape shape;
  DType dtype = DType::f32;
  DType kv_dtype = DType::f32;
  Math math = Math::fast;
  std::string device;  ///< With the kernels in use, such as "cpu (avx512)".
  int threads = 0;
  int64_t context = 0;
  int64_t batch_size = 0;
  uint64_t weight_bytes = 0;           ///< Resident.
  uint64_t cache_bytes_per_token = 0;  ///< A sliding-window layer stops growing when it is full.
};

/// The names that LoadOptions::quantize accepts.
std::vector<std::string> quantize_recipes();

/// A model's weights, resident on a device. Copies share them. Sessions of one model may be used
/// from different threads; their steps take turns.
class Model {
 public:
  /// Loads a GGUF file or a folder of safetensors; resolve_model() gives one for a hub name.
  static Model load(const std::filesystem::path& model, const LoadOptions& options = {});

  const ModelInfo& info() const;

  /// The model's tokenizer, read on first use. Throws if it has none.
  const Tokenizer& tokenizer() const;

  /// The model's chat template if it has one, read on first use.
  const std::optional<ChatTemplate>& chat_template() const;

  /// The name of every activation that Session::add_hook() accepts, in the order of a pass.
  std::vector<std::string> hook_names() const;

  /// The cost of feeding `tokens` tokens after `depth` others, for the last one's logits.
  StepCost step_cost(int64_t tokens, int64_t depth) const;

 private:
  friend class Session;
  struct State;
  explicit Model(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace bitlens
