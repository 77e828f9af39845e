#pragma once

#include <span>

#include "model/pass.h"

namespace bitlens {

/// The work of one forward pass.
struct Step {
  /// If there are hooks, these all have one shape and one position.
  std::vector<Run> runs;
  std::span<const Token> tokens;  ///< Those of one run after another.
  /// `[tokens, width]`. If it is given, it enters `first_layer` in place of the embedding.
  std::span<const float> residual;
  int64_t first_layer = 0;
  std::optional<int64_t> stop_layer;  ///< The layer to stop before.
  bool has_sequence_axis = false;     ///< In what hooks are offered.
};

/// The one forward pass.
class Decoder {
 public:
  /// Throws if the model cannot have those options.
  Decoder(const ModelSpec& spec, const Weights& weights, Backend& backend, Recycler& host_memory,
          DType dtype, const HookOptions& options = {}, PassAdjustments adjustments = {});

  /// Runs the layers. The functions below then take the outputs of one run after another.
  void step(const Step& step);

  /// `[count, vocabulary]`, for the outputs from `first` on.
  Array logits(int64_t first, int64_t count);

  /// `[outputs, width]`
  Array residual();

  /// Runs the final norm for its hooks alone.
  void offer_final_norm();

  /// Whether a hook reads the final norm or the logits, and so needs them for every token.
  bool hooks_watch_logits() const;

  const HookOptions& options() const { return pass_.options; }
  HookSet& hooks() { return pass_.hooks; }
  std::optional<Stopwatch>& stopwatch() { return pass_.stopwatch; }

 private:
  void start_residual(const Step& step);
  void look_up(std::span<const Token> tokens);
  void add_positions();
  void steer(int64_t layers_done);
  void run_layer(const LayerSpec& layer);
  void run_second_branch(const LayerSpec& layer, Input input, Tensor source);
  Input final_norm(int64_t first, int64_t count);

  const ModelSpec& spec_;
  Pass pass_;
  Tensor layer_inputs_;
};

}  // namespace bitlens
