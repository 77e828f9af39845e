#pragma once

#include <functional>

#include "forward/runtime/step_context.h"

namespace bitlens {

/// Runs blocks on a back end, a step at a time. Its values must not outlive it.
class BackendOps final : public Ops {
 public:
  /// Throws if the model cannot have those options.
  explicit BackendOps(const ResidentModel& model, const HookOptions& options = {},
                      ResidentAdjustments adjustments = {});

  /// Starts a step. With `has_sequence_axis`, hooks see `[sequences, tokens, ...]`.
  void begin_step(std::span<const Segment> segments, bool has_sequence_axis = false);

  /// Ends a step. From here on, values have the rows of each segment's outputs.
  void end_step();

  /// Values from the host, with a row for each token of the step.
  Value load(std::span<const float> values, Precision precision);

  /// Starts on `count` of the outputs of a step that has ended, and returns their part of `x`.
  Value select_outputs(const Value& x, int64_t first, int64_t count);

  /// `[tokens, columns]` on the host.
  Array fetch(const Value& x);

  HookSet& hooks() { return step_.port.hooks; }
  const HookSet& hooks() const { return step_.port.hooks; }
  const StepRows& rows() const { return step_.rows; }
  Profiler& profiler() { return step_.profiler; }

  /// Called before each layer and the head, if it is set. What it throws ends the step.
  std::function<void()> check_interrupt;

  void hook(const HookPoint& point, Value& x) override { step_.port.offer(point, x); }
  bool is_hooked(const HookPoint& point) const override { return step_.port.is_hooked(point); }
  const HookOptions& options() const override { return options_; }

  Value embed(const LinearSpec& table, Lookup lookup, float factor, Precision precision) override;
  Value project_transposed(const Value& x, const LinearSpec& linear) override;
  float scalar(const ArraySpec& array) override { return weights_.array(array).first; }
  Value spread(const ArraySpec& array, const Value& like) override;

  Value add(Value sum, const Value& addend) override;
  Value soft_cap(Value x, float factor, float cap) override;
  Value clamp(Value x, float low, float high) override;
  Value scale_tokens(Value x, const Value& factors) override;
  Value activate(Nonlinearity f, Value x, const Value& up) override;
  Value slice(const Value& x, int64_t first, int64_t count, Precision precision) override;
  Value join(const Value& front, const Value& back) override;
  Value repeat_heads(const Value& x, int64_t heads, Precision precision) override;

  Value of_positions(const std::function<float(int64_t)>& f) override;
  Value rotate(Value x, const RopeSpec& rope) override;
  Value attend(const Value& q, const Value& k, const Value& v, const AttentionSettings& settings,
               const AttentionPoints& points) override;
  Value convolve(Value x, const ArraySpec& kernel, Nonlinearity f, std::string_view state) override;
  Value scan(ScanInputs inputs, const ArraySpec& decay, const ArraySpec& skip,
             std::string_view state) override;
  Value linear_attention(const LinearAttentionInputs& inputs, std::string_view state) override;

  Value sample_table(const LinearSpec& table, const TableSampling& sampling) override;
  Value join_squares(const Value& x, int64_t side) override;

  Value score_experts(const Value& logits, Gating gating) override;
  Choice choose_experts(const Value& logits, const Value& scores,
                        const RoutingSpec& routing) override;
  Value mix_experts(const Value& x, const std::vector<ExpertSpec>& experts, Nonlinearity f,
                    const Choice& choice, const ExpertPoints& points) override;

  void enter_layer(int64_t layer) override;
  Value silence_heads(Value z) override;
  Value steer(Value residual, int64_t layers_done) override;
  Value unembed(const Value& x, const LinearSpec& head) override;

 private:
  /// RoPE's cosines and sines for the live rows, for each of RopeSpec::parts.
  using RotationTables = std::vector<Value>;

  void multiply(const Value& x, std::span<const Target> targets, std::span<Value> results) override;
  Value multiply_heads(const Value& x, const LinearSpec& linear, const HookPoint& shares) override;
  Value normalize_as(Value x, const NormSpec& norm, const NormPoints& points,
                     Precision precision) override;

  /// Drops the tokens that need not go on, if this is the model's last state.
  void after_writing(const StateId& state);

  /// They are computed once for all the layers that share them.
  const RotationTables& rotation_tables(const RopeSpec& rope);

  StepContext step_;
  Backend& backend_;
  const Weights& weights_;
  ValueStore& values_ = step_.values;
  HookOptions options_;
  bool may_drop_rows_ = false;
  std::vector<std::pair<const RopeSpec*, RotationTables>> rotation_tables_;
};

}  // namespace bitlens
