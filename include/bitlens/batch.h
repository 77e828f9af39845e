#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bitlens/adapter.h"
#include "bitlens/array.h"
#include "bitlens/hooks.h"
#include "bitlens/image.h"
#include "bitlens/model.h"

namespace bitlens {

/// Changes to a forward pass that stand in for processing the weights, which stay as stored.
struct Adjustments {
  /// Subtracts its mean from everything that is added to the residual.
  bool centre_writes = false;
  /// Subtracts its mean from each token's logits, before any scale or cap.
  bool centre_logits = false;
  /// Hooks act as if each norm's gain and bias were part of the matrices that read it:
  /// `unembed.hook_in` comes before them, and an edit of a LayerNorm's output loses its mean.
  bool fold_norms = false;
  /// Biases to use in place of the stored ones, by the names of Model::modules().
  std::map<std::string, std::vector<float>> biases;
};

struct BatchOptions {
  HookOptions hooks;
  Adjustments adjustments;
  /// The most tokens that feed() can bring a sequence to. 0: the model's context.
  int64_t capacity = 0;
  std::optional<Adapter> adapter;  ///< Unset: that of LoadOptions::lora.
};

enum class Output : uint8_t {
  logits,       ///< `[sequences, length, vocabulary]`
  last_logits,  ///< `[sequences, 1, vocabulary]`. The final norm sees only those tokens.
  residual,     ///< `[sequences, length, width]`, before the final norm.
  nothing,      ///< For the sake of the hooks. The logits are not computed.
};

struct BatchInput {
  int64_t sequences = 1;
  std::span<const Token> tokens;  ///< `[sequences, length]`
  /// The same shape, with 0 for padding. Empty: there is none. No token sees padding or counts it
  /// as a position.
  std::span<const uint8_t> mask;
  /// `[sequences, length, width]`. If it is given, it enters `first_layer` in place of the
  /// embedding, and only a model whose layers read the tokens needs them.
  std::span<const float> residual;
  int64_t first_layer = 0;
  /// The layer to stop before, for an output other than logits.
  std::optional<int64_t> stop_layer;
  Output output = Output::logits;
  /// Each sequence's pictures, placed from its start, padding included. A tile lies wholly among
  /// these tokens, or wholly outside them. Empty: there are none.
  std::span<const std::vector<ImageTile>> tiles;
};

/// Sequences of one length that run together, each call in one step, so that a hook is called once
/// with all of them. A real token's results do not depend on the other sequences or on padding at
/// either end. A call that throws leaves the sequences as they were.
class Batch {
 public:
  explicit Batch(Model model, const BatchOptions& options = {});
  Batch(Batch&&) noexcept;
  Batch& operator=(Batch&&) noexcept;
  ~Batch();

  /// Runs `input` and keeps nothing of it.
  ///
  /// If sequences have been fed, it continues them, and may try several variants of each at once:
  /// its sequences are then `[variants, sequences fed]`. That needs ModelTraits::can_branch.
  Array run(const BatchInput& input);

  /// Appends tokens to the sequences, through every layer. The first call fixes their number.
  Array feed(const BatchInput& input);

  /// Forgets all but the first `length` tokens of each sequence. Where the model cannot go back,
  /// the next feed() runs the kept tokens again, and hooks see them again.
  void truncate(int64_t length);

  /// The tokens in each sequence, padding included.
  int64_t length() const;

  /// Calls `hook` on the activation `name`, one of Model::hook_names(), in every later step.
  void add_hook(std::string_view name, Hook hook, Access access = Access::edit);

  void clear_hooks();

  /// Calls `check` before each layer of every later step. Whatever it throws ends the call.
  void set_interrupt_check(std::function<void()> check);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bitlens
