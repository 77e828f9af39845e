#include "model/plain_ops.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/plain.h"
#include "model/rotations.h"

namespace bitlens::testing {
namespace {

struct PlainStorage : Value::Storage {
  explicit PlainStorage(Values all) : values(std::move(all)) {}
  Values values;
};

Value shaped_like(const Value& shape, Values values) {
  return {std::make_shared<PlainStorage>(std::move(values)), shape.width, shape.heads};
}

float at(const Value& x, int64_t token, int64_t column) {
  return PlainOps::values_of(x)[token * x.columns() + column];
}

Values or_filled(const Values& values, int64_t count, float absent) {
  return values.empty() ? Values(count, absent) : values;
}

}  // namespace

const std::vector<float>& PlainOps::values_of(const Value& x) {
  return static_cast<const PlainStorage&>(*x.storage).values;
}

template <class Element>
Value PlainOps::tabulate(int64_t width, int64_t heads, const Element& element) const {
  const Value shape{nullptr, width, heads};
  Values values;
  for (int64_t i = 0; i < std::ssize(tokens_) * shape.columns(); ++i)
    values.push_back(static_cast<float>(element(i / shape.columns(), i % shape.columns())));
  return shaped_like(shape, std::move(values));
}

void PlainOps::hook(const HookPoint& point, Value& x) {
  if (point.name.empty() || point.needs.is_on != nullptr) return;
  activations[layer_ == kNoLayer ? std::string(point.name)
                                 : fmt::format("blocks.{}.{}", layer_, point.name)] = x;
}

Value PlainOps::embed(const LinearSpec& table, Lookup lookup, float factor,
                      Precision /*precision*/) {
  const Values rows = weights_.linears.at(&table).weight->decode();
  return tabulate(table.columns, 0, [&](int64_t token, int64_t column) {
    return factor *
           rows[(lookup == Lookup::position ? token : tokens_[token]) * table.columns + column];
  });
}

void PlainOps::multiply(const Value& x, std::span<const Target> targets, std::span<Value> results) {
  for (size_t index = 0; index < targets.size(); ++index) {
    const LinearSpec& linear = *targets[index].linear;
    const StoredModule& module = weights_.linears.at(&linear);
    const Values matrix = module.weight->decode();
    const Values bias = or_filled(module.bias, linear.rows, 0);
    const int64_t width = targets[index].head_width;
    const auto product = [&](int64_t token, int64_t row) {
      const float* weights = &matrix[row * linear.columns];
      const int64_t head = x.columns() > linear.columns ? row / width : 0;
      return std::inner_product(weights, weights + linear.columns,
                                &values_of(x)[token * x.columns() + head * linear.columns],
                                double{bias[row]});
    };
    results[index] = width > 0 ? tabulate(width, linear.rows / width, product)
                               : tabulate(linear.rows, 0, product);
  }
}

Value PlainOps::project_transposed(const Value& x, const LinearSpec& linear) {
  const Values matrix = weights_.linears.at(&linear).weight->decode();
  return tabulate(linear.columns, x.heads, [&](int64_t token, int64_t column) {
    const int64_t first = column / linear.columns * x.width;
    double sum = 0;
    for (int64_t row = first; row < first + x.width; ++row)
      sum += double{at(x, token, row)} * matrix[row * linear.columns + column % linear.columns];
    return sum;
  });
}

Value PlainOps::multiply_heads(const Value& x, const LinearSpec& linear,
                               const HookPoint& /*shares*/) {
  const Target target(linear);
  Value merged;
  multiply(x, {&target, 1}, {&merged, 1});
  return merged;
}

Value PlainOps::spread(const ArraySpec& array, const Value& /*like*/) {
  return tabulate(array.channels, 0, [&](int64_t /*token*/, int64_t column) {
    return weights_.arrays.at(&array).weight[column];
  });
}

Value PlainOps::clamp(Value x, float low, float high) {
  return tabulate(x.width, x.heads, [&](int64_t token, int64_t column) {
    return std::clamp(at(x, token, column), low, high);
  });
}

Value PlainOps::sample_table(const LinearSpec& /*table*/, const TableSampling& /*sampling*/) {
  throw std::logic_error("the plain operations run decoders, whose tokens have no grid");
}

Value PlainOps::join_squares(const Value& /*x*/, int64_t /*side*/) {
  throw std::logic_error("the plain operations run decoders, whose tokens have no grid");
}

Value PlainOps::normalize_as(Value x, const NormSpec& norm, const NormPoints& /*points*/,
                             Precision /*precision*/) {
  const SmallModule& module = weights_.norms.at(&norm);
  const int64_t group = norm.width / norm.groups;
  const Value divided = shaped_like(x, plain::normalize(values_of(x), group, Values(group, 1),
                                                        Values(group), norm.epsilon, norm.centre));
  const Values gain = or_filled(module.weight, norm.width, 1);
  const Values bias = or_filled(module.bias, norm.width, 0);
  return tabulate(x.width, x.heads, [&](int64_t token, int64_t column) {
    return at(divided, token, column) * gain[column % norm.width] + bias[column % norm.width];
  });
}

Value PlainOps::add(Value sum, const Value& addend) {
  return tabulate(sum.width, sum.heads, [&](int64_t token, int64_t column) {
    return at(sum, token, column) + at(addend, token, column);
  });
}

Value PlainOps::soft_cap(Value x, float factor, float cap) {
  return tabulate(x.width, x.heads, [&](int64_t token, int64_t column) {
    const float scaled = factor * at(x, token, column);
    return cap > 0 ? cap * std::tanh(scaled / cap) : scaled;
  });
}

Value PlainOps::scale_tokens(Value x, const Value& factors) {
  return tabulate(x.width, x.heads, [&](int64_t token, int64_t column) {
    return at(x, token, column) * at(factors, token, 0);
  });
}

Value PlainOps::of_positions(const std::function<float(int64_t)>& f) {
  return tabulate(1, 0, [&](int64_t token, int64_t /*column*/) { return f(token); });
}

Value PlainOps::activate(Nonlinearity f, Value x, const Value& up) {
  return tabulate(x.width, x.heads, [&](int64_t token, int64_t column) {
    return up ? plain::activate(f, at(x, token, column), at(up, token, column))
              : plain::activate(f, at(x, token, column));
  });
}

Value PlainOps::slice(const Value& x, int64_t first, int64_t count, Precision /*precision*/) {
  return tabulate(count, 0,
                  [&](int64_t token, int64_t column) { return at(x, token, first + column); });
}

Value PlainOps::join(const Value& front, const Value& back) {
  const int64_t width = front.width + back.width;
  return tabulate(width, front.heads, [&](int64_t token, int64_t column) {
    const int64_t head = column / width;
    const int64_t within = column % width;
    return within < front.width ? at(front, token, head * front.width + within)
                                : at(back, token, head * back.width + within - front.width);
  });
}

Value PlainOps::repeat_heads(const Value& x, int64_t heads, Precision /*precision*/) {
  const int64_t copies = heads * x.width / x.columns();
  return tabulate(x.width, heads, [&](int64_t token, int64_t column) {
    return at(x, token, column / x.width / copies * x.width + column % x.width);
  });
}

Value PlainOps::rotate(Value x, const RopeSpec& rope) {
  std::vector<int64_t> positions(tokens_.size());
  std::iota(positions.begin(), positions.end(), 0);
  return shaped_like(x, plain::rotate(values_of(x), std::ssize(tokens_), x.width,
                                      tabulate_rotations(rope, positions, false), rope.pairing));
}

Value PlainOps::attend(const Value& q, const Value& k, const Value& v,
                       const AttentionSettings& settings, const AttentionPoints& /*points*/) {
  if (k) keys_and_values_[layer_] = {k, v ? v : k};
  const KvCacheSpec& cache = *inventory_.layers[layer_].kv_cache;
  const auto& [keys, values] = keys_and_values_.at(cache.source_layer.value_or(layer_));
  const Value whole = shaped_like(
      q, plain::attend(
             values_of(q), values_of(keys), values_of(values), {q.heads, keys.heads, q.width},
             settings.scale, settings.window, settings.cap, {},
             settings.sinks != nullptr ? weights_.arrays.at(settings.sinks).weight : Values()));
  const int64_t width = cache.value_width();
  return tabulate(width, q.heads, [&](int64_t token, int64_t column) {
    return at(whole, token, column / width * q.width + column % width);
  });
}

Value PlainOps::convolve(Value x, const ArraySpec& kernel, Nonlinearity f,
                         std::string_view /*state*/) {
  const SmallModule& module = weights_.arrays.at(&kernel);
  return shaped_like(
      x, plain::convolve(values_of(x), module.weight, or_filled(module.bias, x.columns(), 0), f));
}

Value PlainOps::scan(ScanInputs inputs, const ArraySpec& decay, const ArraySpec& skip,
                     std::string_view /*state*/) {
  return shaped_like(
      inputs.x, plain::scan({values_of(inputs.x), values_of(inputs.steps), values_of(inputs.gate),
                             values_of(inputs.b), values_of(inputs.c),
                             weights_.arrays.at(&decay).weight, weights_.arrays.at(&skip).weight}));
}

Value PlainOps::linear_attention(const LinearAttentionInputs& inputs, std::string_view /*state*/) {
  return shaped_like(
      inputs.v,
      plain::linear_attention(
          {values_of(inputs.q), values_of(inputs.k), values_of(inputs.v), values_of(inputs.decay),
           inputs.strength ? values_of(inputs.strength) : Values(),
           weights_.arrays.at(&inputs.rates).weight, weights_.arrays.at(&inputs.decay_bias).weight,
           inputs.k.width, inputs.is_tiled,
           inputs.skip != nullptr ? weights_.arrays.at(inputs.skip).weight : Values()}));
}

Value PlainOps::score_experts(const Value& logits, Gating gating) {
  return tabulate(logits.width, 0, [&](int64_t token, int64_t expert) {
    double total = 0;
    for (int64_t other = 0; other < logits.width; ++other)
      total += std::exp(at(logits, token, other));
    const double power = std::exp(at(logits, token, expert));
    return power / (gating == Gating::softmax ? total : 1 + power);
  });
}

Choice PlainOps::choose_experts(const Value& /*logits*/, const Value& scores,
                                const RoutingSpec& routing) {
  const auto array = [&](const std::optional<ArraySpec>& spec) {
    return spec ? weights_.arrays.at(&*spec).weight : Values();
  };
  const Routing settings{.renormalizes = routing.renormalizes,
                         .groups = routing.groups,
                         .active_groups = routing.active_groups,
                         .sum_epsilon = routing.sum_epsilon,
                         .factor = routing.factor};
  const auto route = [&](int64_t token) {
    const auto first = values_of(scores).begin() + token * scores.width;
    return plain::route({first, first + scores.width}, routing.active, settings,
                        array(routing.selection_bias), array(routing.scales));
  };
  return {tabulate(routing.active, 0,
                   [&](int64_t token, int64_t rank) { return route(token).first[rank]; }),
          tabulate(routing.active, 0,
                   [&](int64_t token, int64_t rank) { return route(token).second[rank]; })};
}

Value PlainOps::mix_experts(const Value& x, const std::vector<ExpertSpec>& experts, Nonlinearity f,
                            const Choice& choice, const ExpertPoints& /*points*/) {
  std::vector<Value> outputs;
  outputs.reserve(experts.size());
  for (const ExpertSpec& expert : experts) {
    const Value up = project(x, expert.up);
    outputs.push_back(
        project(expert.gate ? activate(f, project(x, *expert.gate), up) : activate(f, up, {}),
                expert.down));
  }
  return tabulate(outputs[0].width, 0, [&](int64_t token, int64_t column) {
    double sum = 0;
    for (int64_t rank = 0; rank < choice.experts.width; ++rank) {
      sum += at(choice.weights, token, rank) *
             at(outputs[static_cast<size_t>(at(choice.experts, token, rank))], token, column);
    }
    return sum;
  });
}

}  // namespace bitlens::testing
