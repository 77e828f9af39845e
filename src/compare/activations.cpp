// The other model runs three times over the sample: as it is; with each layer given the
// reference's input; and with each projection given the reference's input.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <set>

#include "bitlens/batch.h"
#include "compare/arrangements.h"
#include "compare/stages.h"
#include "engine/loaded_model.h"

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

  /// That of the head that serves query head `head` of `heads`. NaN if it was not measured.
  double error_of(int64_t head, int64_t heads) const {
    if (values.empty()) return std::numeric_limits<double>::quiet_NaN();
    const int64_t own = head * std::ssize(values) / heads;
    return ratio(differences[own], values[own]);
  }
};

using SquaresByName = std::map<std::string, Squares>;
using Hooks = std::set<std::string>;  ///< By their whole names.

std::string in_layer(int64_t layer, std::string_view name) {
  return fmt::format("blocks.{}.{}", layer, name);
}

class ActivationComparer {
 public:
  ActivationComparer(const Model& reference, const Model& other)
      : reference_(reference),
        other_(other),
        arrangements_(loaded_part(reference).spec, loaded_part(other).spec),
        layers_(loaded_part(reference).inventory().layers) {}

  void run(const Window& window) {
    Hooks all_inputs = {"hook_embed"};
    Hooks all_outputs = in_every_layer(kResidPostPoint);
    for (int64_t layer = 0; layer < std::ssize(layers_); ++layer) {
      for (const HookPoint& input : layers_[layer].projection_inputs)
        all_inputs.insert(in_layer(layer, input.name));
      for (const ProjectionOutput& output : layers_[layer].projection_outputs)
        all_outputs.insert(in_layer(layer, output.point.name));
      if (layers_[layer].traits.heads > 0) all_outputs.insert(in_layer(layer, "attn.hook_z"));
    }
    Hooks recorded = all_outputs;
    recorded.insert(all_inputs.begin(), all_inputs.end());
    Batch batch(reference_);
    for (const std::string& name : recorded) {
      const auto keep = [this, name](const Activation& found) {
        expected_[name] =
            arrangements_.in_others_order(name, {found.shape, found.values, found.storage});
      };
      batch.add_hook(name, keep, Access::read);
    }
    batch.run({.tokens = window, .output = Output::nothing});
    for (int64_t layer = 0; layer < std::ssize(layers_); ++layer) {
      writes_[in_layer(layer, "hook_resid_post")].add(
          expected_.at(in_layer(layer, "hook_resid_pre")),
          expected_.at(in_layer(layer, "hook_resid_post")).values);
    }
    const Hooks layer_outputs = in_every_layer(kResidPostPoint);
    run_other(window, layer_outputs, {}, free_);
    run_other(window, layer_outputs, in_every_layer(kResidPrePoint), by_layer_);
    run_other(window, all_outputs, all_inputs, by_projection_);
  }

  void report(Comparison& result) {
    result.projections.push_back(
        {"embed", std::nullopt, "embed", by_projection_["hook_embed"].error()});
    for (int64_t layer = 0; layer < std::ssize(layers_); ++layer) {
      const std::string end = in_layer(layer, "hook_resid_post");
      const double own =
          Squares::ratio(by_layer_[end].total_difference(), writes_[end].total_difference());
      result.layers.push_back({layer, own, free_[end].error()});
      report_projections(layer, result);
      const int64_t heads = layers_[layer].traits.heads;
      for (int64_t head = 0; head < heads; ++head) {
        const auto error = [&](std::string_view hook) {
          return by_projection_[in_layer(layer, hook)].error_of(head, heads);
        };
        result.heads.push_back({layer, head, error("attn.hook_q"), error("attn.hook_k"),
                                error("attn.hook_v"), error("attn.hook_z")});
      }
    }
    result.roles = roles_in_order();
    std::ranges::stable_sort(result.layers, std::greater(), &Comparison::Layer::own_error);
    std::ranges::stable_sort(result.projections, std::greater(), &Comparison::Projection::error);
    std::ranges::stable_sort(result.heads, std::greater(), &Comparison::Head::z);
  }

 private:
  /// With the embedding.
  Hooks in_every_layer(const HookPoint& point) const {
    Hooks names = {"hook_embed"};
    for (int64_t layer = 0; layer < std::ssize(layers_); ++layer)
      names.insert(in_layer(layer, point.name));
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
    batch.run({.tokens = window, .output = Output::nothing});
  }

  void report_projections(int64_t layer, Comparison& result) {
    for (const ProjectionOutput& output : layers_[layer].projection_outputs) {
      result.projections.push_back({in_layer(layer, output.role), layer, std::string(output.role),
                                    by_projection_[in_layer(layer, output.point.name)].error()});
    }
  }

  /// Every layer's roles, each once, by the branch that they are in.
  std::vector<std::string> roles_in_order() const {
    std::vector<ProjectionOutput> all;
    for (const LayerInventory& layer : layers_) {
      for (const ProjectionOutput& output : layer.projection_outputs) {
        if (std::ranges::count(all, output.role, &ProjectionOutput::role) == 0)
          all.push_back(output);
      }
    }
    std::ranges::stable_sort(all, {}, &ProjectionOutput::branch);
    std::vector<std::string> roles;
    roles.reserve(all.size());
    for (const ProjectionOutput& output : all) roles.emplace_back(output.role);
    return roles;
  }

  const Model& reference_;
  const Model& other_;
  Arrangements arrangements_;
  const std::vector<LayerInventory>& layers_;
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
