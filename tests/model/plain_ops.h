#pragma once

#include <map>

#include "forward/ops.h"
#include "model/binding.h"

namespace bitlens::testing {

/// A second implementation of Ops, by the definitions, over decoded weights. It runs one whole
/// sequence, and has no back end, cache or fusion. It records the hook points that it passes.
class PlainOps final : public Ops {
 public:
  PlainOps(const StoredWeights& weights, const Inventory& inventory, std::vector<Token> tokens)
      : weights_(weights), inventory_(inventory), tokens_(std::move(tokens)) {}

  static const std::vector<float>& values_of(const Value& x);

  /// By their whole names. Points within other operations, such as norms, are left out.
  std::map<std::string, Value> activations;

  void hook(const HookPoint& point, Value& x) override;
  bool is_hooked(const HookPoint& /*point*/) const override { return false; }
  const HookOptions& options() const override { return options_; }

  Value embed(const LinearSpec& table, Lookup lookup, float factor, Precision precision) override;
  Value project_transposed(const Value& x, const LinearSpec& linear) override;
  float scalar(const ArraySpec& array) override { return weights_.arrays.at(&array).weight[0]; }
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

  void enter_layer(int64_t layer) override { layer_ = layer; }
  Value steer(Value residual, int64_t /*layers_done*/) override { return residual; }
  Value unembed(const Value& x, const LinearSpec& head) override { return project(x, head); }

 private:
  void multiply(const Value& x, std::span<const Target> targets, std::span<Value> results) override;
  Value multiply_heads(const Value& x, const LinearSpec& linear, const HookPoint& shares) override;
  Value normalize_as(Value x, const NormSpec& norm, const NormPoints& points,
                     Precision precision) override;

  /// A value whose element at (token, column) is `element(token, column)`.
  template <class Element>
  Value tabulate(int64_t width, int64_t heads, const Element& element) const;

  const StoredWeights& weights_;
  const Inventory& inventory_;
  std::vector<Token> tokens_;
  HookOptions options_;
  int64_t layer_ = kNoLayer;
  std::map<int64_t, std::pair<Value, Value>> keys_and_values_;
};

}  // namespace bitlens::testing
