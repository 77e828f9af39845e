#pragma once

#include "bitlens/trace.h"
#include "forward/runtime/backend_ops.h"

namespace bitlens {

/// Writes a step's operations down as instructions. What depends on no activation, such as an
/// embedding or RoPE's table, is computed now.
///
/// Its segments start their sequences, and have one length. Its caller holds the back end's mutex.
class TracingOps final : public Ops {
 public:
  /// The rows that pictures' tokens have in the decoder, and in each of their tower's results.
  struct Pictures {
    std::vector<Value> levels;  ///< See GivenEmbeddings::levels.
    std::vector<int64_t> to;
    std::vector<int64_t> from;
  };

  /// `prefix` starts the names of its hooks and matrices. The arguments must outlive it.
  TracingOps(const Model& model, const Weights& weights, const BatchOptions& options,
             std::string_view prefix, std::span<const Segment> segments,
             std::vector<Instruction>& instructions);

  HookSet& hooks() { return tables_.hooks(); }
  Pictures pictures;

  /// Where a pass starts: `[tokens, width]` from the host.
  Value input(std::span<const float> values) {
    return input_of(tables_.load(values, Precision::f32));
  }

  /// Appends an instruction, whose result has the shape of `like`.
  Value emit(std::string operation, std::initializer_list<Value> inputs, const Value& like,
             std::map<std::string, Instruction::Setting> settings = {});

  void hook(const HookPoint& point, Value& x) override;
  bool is_hooked(const HookPoint& point) const override { return tables_.is_hooked(point); }
  const HookOptions& options() const override { return tables_.options(); }

  Value embed(const LinearSpec& table, Lookup lookup, float factor, Precision precision) override;
  Value project_transposed(const Value& x, const LinearSpec& linear) override;
  float scalar(const ArraySpec& array) override { return tables_.scalar(array); }
  Value spread(const ArraySpec& array, const Value& like) override;

  Value add(Value sum, const Value& addend) override { return emit("add", {sum, addend}, sum); }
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
  Value steer(Value residual, int64_t layers_done) override;
  Value unembed(const Value& x, const LinearSpec& head) override;

 private:
  void multiply(const Value& x, std::span<const Target> targets, std::span<Value> results) override;
  Value multiply_heads(const Value& x, const LinearSpec& linear, const HookPoint& shares) override;
  Value normalize_as(Value x, const NormSpec& norm, const NormPoints& points,
                     Precision precision) override;

  /// A value that `tables_` has computed. Gradients can start from an input, but not a constant.
  Value computed(std::string operation, const Value& x);
  Value input_of(const Value& x) { return computed("input", x); }
  Value constant(const Value& x) { return computed("constant", x); }

  /// Resident values as `[1, rows, columns]`, or nothing if they are null.
  std::optional<Array> on_host(const float* resident, int64_t rows, int64_t columns) const;
  Value constant(const float* resident, int64_t rows, int64_t columns);
  Value constant(const ArraySpec* array);

  PackedWeights packed(const LinearSpec& linear) const;
  std::string name_of(const HookPoint& point) const;
  Value centre_write(Value x);
  Value place_pictures(Value x, size_t level);

  std::shared_ptr<const Model> model_;
  const Weights& weights_;
  const Adjustments& adjustments_;
  std::string_view prefix_;
  std::vector<Instruction>& instructions_;
  BackendOps tables_;
  int64_t sequences_;
  int64_t layer_ = kNoLayer;
  std::unordered_map<const LinearSpec*, std::string_view> names_;
  Value mask_;          ///< Empty: there is no padding.
  Value last_visible_;  ///< Empty: attention is causal.
  std::vector<std::pair<const RopeSpec*, Value>> rotations_;
  std::map<int64_t, std::pair<Value, Value>> keys_and_values_;
};

}  // namespace bitlens
