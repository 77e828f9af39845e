#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bitlens/array.h"
#include "bitlens/chat.h"
#include "bitlens/hooks.h"
#include "bitlens/inspect.h"
#include "bitlens/modules.h"
#include "bitlens/profile.h"
#include "bitlens/tokenizer.h"
#include "bitlens/types.h"

namespace bitlens {

/// How a KV cache is held, if not in a DType.
enum class KvQuantization : uint8_t {
  none,
  q8_0,  ///< 8-bit codes, with an f16 scale for each 32. For the CPU only.
};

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
  /// A recipe, as quantize_checkpoint() takes it, applied to an unquantized checkpoint as it loads.
  /// Empty: none.
  std::string quantize;
  /// It takes the place of `kv_dtype`, which must then be unset.
  KvQuantization kv_quantization = KvQuantization::none;
  /// Also load the checkpoint's multi-token prediction head, if it has one, for DraftOptions.
  bool draft_head = false;
  /// A GGUF file that holds the model's vision tower. Empty: the model's own tower, or for a GGUF
  /// model the mmproj file beside it.
  std::filesystem::path mmproj;
  /// The most tokens of a picture, which is made smaller to fit. 0: as many as the model gives it.
  int64_t image_tokens = 0;
  /// An adapter, as read_adapter() takes it, for every sequence that names no other. Empty: none.
  std::filesystem::path lora;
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
  /// Whether a sequence can go back to any length at no cost. With sliding windows or recurrent
  /// layers, it needs snapshots.
  bool can_rewind = true;
  /// With any but none, `kv_dtype` is f32, to which the codes are widened.
  KvQuantization kv_quantization = KvQuantization::none;
  bool has_draft_head = false;
  bool can_see = false;  ///< It has a vision tower: see Vision.
};

/// The KV cache's type as `--kv-dtype` spells it: "f32", "bf16", "f16" or "q8_0".
std::string_view kv_type_name(const ModelInfo& info);

/// The names that LoadOptions::quantize accepts.
std::vector<std::string> quantize_recipes();

struct LoadedModel;

/// A model's weights, resident on a device. Copies share them. Sessions of one model may be used
/// from different threads; their steps take turns.
class Model {
 public:
  /// Loads a GGUF file or a folder of safetensors; resolve_model() gives one for a hub name.
  static Model load(const std::filesystem::path& model, const LoadOptions& options = {});

  /// Loads a smaller model to guess for this one, on the same device and threads.
  Model load_draft(const std::filesystem::path& draft) const;

  const ModelInfo& info() const;

  /// The file or folder that it was loaded from.
  std::filesystem::path path() const;

  /// The tokenizer that the checkpoint had when it was loaded. Throws if it had none.
  const Tokenizer& tokenizer() const;

  /// The chat template that the checkpoint had when it was loaded, if any.
  const std::optional<ChatTemplate>& chat_template() const;

  /// The name of every activation that a hook can have, in the order of a pass.
  std::vector<std::string> hook_names() const;
  std::vector<std::string> hook_names(const HookOptions& options) const;

  /// Throws unless `name` is one of those or of Vision::hook_names(), naming the nearest that are
  /// or the option it needs.
  void check_hook_name(std::string_view name, const HookOptions& options = {}) const;

  ModelTraits traits() const;

  /// The model's matrices and norms, in the order of a pass. A tied "unembed" is listed too.
  std::vector<ModuleInfo> modules() const;

  /// The given rows of a module's matrix or gain, or all of them, decoded now. A gain is the one in
  /// effect: it includes Gemma's 1.
  Array weight(std::string_view module, std::optional<std::span<const Token>> rows = {}) const;

  /// A module's bias, or zeros.
  Array bias(std::string_view module) const;

  /// The cost of feeding `tokens` tokens after `depth` others, for the last one's logits.
  StepCost step_cost(int64_t tokens, int64_t depth) const;

 private:
  friend LoadedModel& loaded_part(const Model& model);
  struct State;
  explicit Model(std::shared_ptr<State> state);
  static Model load_beside(const LoadedModel* host, const std::filesystem::path& model,
                           const LoadOptions& options);

  std::shared_ptr<State> state_;
};

}  // namespace bitlens
