// The other model runs three times over the sample: as it is; with each layer given the
// reference's input; and with each projection given the reference's input.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "bitlens/batch.h"
#include "compare/stages.h"

namespace bitlens {
namespace {

/// Sums of squares, for each head or for the whole of an activation.
struct Squares {
  std::vector<double> differences;
  std::vector<double> values;

  void add(const Array& expected, std::span<const float> found) {
    const int64_t heads = expected.shape.size() == 4 ? expected.shape[2] : 1;
    const int64_t width = expected.shape.back();
    differences.resize(heads);
    values.resize(heads);
    for (int64_t row = heads; row < std::ssize(found) / width; ++row) {
      for (int64_t i = row * width; i < (row + 1) * width; ++i) {
        const double value = expected.values[i];
        differences[row % heads] += (found[i] - value) * (found[i] - value);
        values[row % heads] += value * value;
      }
    }
  }

  static double ratio(double difference, double value) {
    if (value > 0) return std::sqrt(difference / value);
    return difference > 0 ? 1 : 0;
  }

  double total_difference() const {
    return std::accumulate(differences.begin(), differences.end(), 0.0);
  }
  double error() const {
    return ratio(total_difference(), std::accumulate(values.begin(), values.end(), 0.0));
  }

  /// That of the head that serves query head `head` of `heads`. 0 if the layer has none of its own.
  double error_of(int64_t head, int64_t heads) const {
    const int64_t own = head * std::ssize(values) / heads;
    return values.empty() ? 0 : ratio(differences[own], values[own]);
  }
};

using SquaresByName = std::map<std::string, Squares>;
using Names = std::vector<std::string_view>;
using Hooks = std::set<std::string>;  ///< By their whole names.

std::string in_layer(int64_t layer, std::string_view name) {
  return fmt::format("blocks.{}.{}", layer, name);
}

class ActivationComparer {
 public:
  ActivationComparer(const Model& reference, const Model& other)
      : reference_(reference), other_(other), traits_(reference.traits()) {
    for (const std::string& name : reference.hook_names()) hook_names_.insert(name);
  }

  void run(const Window& window) {
    const Names inputs = {"hook_resid_pre", "hook_resid_mid", "attn.hook_z", "mlp.hook_post",
                          "mamba.hook_y"};
    Names outputs = {"attn.hook_z", "hook_resid_post"};
    for (const Output& output : kOutputs) outputs.push_back(output.hook);

    const Hooks all_inputs = existing(inputs);
    const Hooks all_outputs = existing(outputs);
    Hooks recorded = all_outputs;
    recorded.insert(all_inputs.begin(), all_inputs.end());
    Batch batch(reference_);
    for (const std::string& name : recorded) {
      const auto keep = [this, name](const Activation& found) {
        expected_[name] = {found.shape, found.values, found.storage};
      };
      batch.add_hook(name, keep, Access::read);
    }
    batch.run({.tokens = window, .output = bitlens::Output::nothing});
    for (int64_t layer = 0; layer < std::ssize(traits_.layers); ++layer) {
      writes_[in_layer(layer, "hook_resid_post")].add(
          expected_.at(in_layer(layer, "hook_resid_pre")),
          expected_.at(in_layer(layer, "hook_resid_post")).values);
    }
    const Hooks layer_outputs = existing({"hook_resid_post"});
    run_other(window, layer_outputs, {}, free_);
    run_other(window, layer_outputs, existing({"hook_resid_pre"}), by_layer_);
    run_other(window, all_outputs, all_inputs, by_projection_);
  }

  void report(Comparison& result) {
    result.projections.push_back(
        {"embed", std::nullopt, "embed", by_projection_["hook_embed"].error()});
    for (int64_t layer = 0; layer < std::ssize(traits_.layers); ++layer) {
      const std::string end = in_layer(layer, "hook_resid_post");
      const double own =
          Squares::ratio(by_layer_[end].total_difference(), writes_[end].total_difference());
      result.layers.push_back({layer, own, free_[end].error()});
      report_projections(layer, result);
      const int64_t heads = traits_.layers[layer].heads;
      for (int64_t head = 0; head < heads; ++head) {
        const auto error = [&](std::string_view hook) {
          return by_projection_[in_layer(layer, hook)].error_of(head, heads);
        };
        result.heads.push_back({layer, head, error("attn.hook_q"), error("attn.hook_k"),
                                error("attn.hook_v"), error("attn.hook_z")});
      }
    }
    std::ranges::stable_sort(result.layers, std::greater(), &Comparison::Layer::own_error);
    std::ranges::stable_sort(result.projections, std::greater(), &Comparison::Projection::error);
    std::ranges::stable_sort(result.heads, std::greater(), &Comparison::Head::z);
  }

 private:
  /// Where a projection's output can be seen.
  struct Output {
    std::string_view role;
    std::string_view hook;
  };

  static constexpr Output kOutputs[] = {
      {"attn.q", "attn.hook_q"},    {"attn.k", "attn.hook_k"},
      {"attn.v", "attn.hook_v"},    {"attn.o", "hook_attn_out"},
      {"mamba.x", "mamba.hook_x"},  {"mamba.out", "mamba.hook_out"},
      {"mlp.gate", "mlp.hook_pre"}, {"mlp.in", "mlp.hook_pre_linear"},
      {"mlp.out", "hook_mlp_out"}};

  Hooks existing(const Names& within_layers) const {
    Hooks names = {"hook_embed"};
    for (int64_t layer = 0; layer < std::ssize(traits_.layers); ++layer) {
      for (const std::string_view name : within_layers) {
        if (hook_names_.contains(in_layer(layer, name))) names.insert(in_layer(layer, name));
      }
    }
    return names;
  }

  void run_other(const Window& window, const Hooks& measured, const Hooks& replaced,
                 SquaresByName& squares) {
    Batch batch(other_);
    for (const std::string& name : measured) {
      const auto measure = [&, name](const Activation& found) {
        squares[name].add(expected_.at(name), found.values);
      };
      batch.add_hook(name, measure, Access::read);
    }
    for (const std::string& name : replaced) {
      batch.add_hook(name, [this, name](Activation& found) {
        std::ranges::copy(expected_.at(name).values, found.values.begin());
      });
    }
    batch.run({.tokens = window, .output = bitlens::Output::nothing});
  }

  void report_projections(int64_t layer, Comparison& result) {
    const LayerTraits& traits = traits_.layers[layer];
    for (auto [role, hook] : kOutputs) {
      if (!hook_names_.contains(in_layer(layer, hook)) || (role == "attn.o" && traits.heads == 0))
        continue;
      if (role == "mlp.gate" && !hook_names_.contains(in_layer(layer, "mlp.hook_pre_linear")))
        role = "mlp.in";
      if (role == "mlp.out" && traits.experts > 0) role = "mlp.experts";
      result.projections.push_back({in_layer(layer, role), layer, std::string(role),
                                    by_projection_[in_layer(layer, hook)].error()});
    }
  }

  const Model& reference_;
  const Model& other_;
  ModelTraits traits_;
  Hooks hook_names_;
  std::map<std::string, Array> expected_;  ///< The reference's, in the current window.
  SquaresByName writes_;                   ///< Between each layer's input and output there.
  SquaresByName free_;
  SquaresByName by_layer_;
  SquaresByName by_projection_;
};

}  // namespace

void compare_activations(const Model& reference, const Model& other, std::span<const Window> sample,
                         const StageProgress& progress, Comparison& result) {
  ActivationComparer comparer(reference, other);
  int64_t done = 0;
  for (const Window& window : sample) {
    comparer.run(window);
    progress(++done, std::ssize(sample));
  }
  comparer.report(result);
}

}  // namespace bitlens
