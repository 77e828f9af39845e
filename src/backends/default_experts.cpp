// Experts, for a device that has only the core. The host routes, and experts run one at a time.

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "backends/expert_choice.h"
#include "backends/tensors.h"

namespace bitlens {
namespace {

/// Calls `work(expert, first_row, choices)` for each expert that was chosen. `choices` are places
/// in `mixture.chosen`, in the order of the expert's rows of `mixture.hidden`.
template <class Work>
void for_each_chosen_expert(Backend& backend, const Mixture& mixture, const Work& work) {
  const std::vector<float> chosen = read_to_host(backend, mixture.chosen);
  std::vector<std::vector<int64_t>> choices(mixture.experts.size());
  for (int64_t rank = 0; rank < mixture.chosen.columns; ++rank) {
    for (int64_t place = rank; place < std::ssize(chosen); place += mixture.chosen.columns)
      choices.at(static_cast<size_t>(chosen[place])).push_back(place);
  }
  int64_t first_row = 0;
  for (size_t expert = 0; expert < choices.size(); ++expert) {
    if (!choices[expert].empty()) work(mixture.experts[expert], first_row, choices[expert]);
    first_row += std::ssize(choices[expert]);
  }
}

}  // namespace

void Backend::score_experts(const Routing& routing) {
  std::vector<float> scores = read_to_host(*this, routing.logits);
  for (int64_t token = 0; token < routing.logits.rows; ++token) {
    const auto row =
        std::span(scores).subspan(token * routing.logits.columns, routing.logits.columns);
    if (routing.gating == Gating::sigmoid) {
      for (float& score : row) score = 1 / (1 + std::exp(-score));
      continue;
    }
    const float largest = std::ranges::max(row);
    for (float& score : row) score = std::exp(score - largest);
    const float total = std::accumulate(row.begin(), row.end(), 0.0F);
    for (float& score : row) score /= total;
  }
  write(scores.data(), routing.scores);
}

void Backend::choose_experts(const Routing& routing) {
  std::deque<std::vector<float>> copies;
  const auto on_host = [&](const Tensor& tensor) {
    if (tensor.data == nullptr) return tensor;
    return view_of_floats(copies.emplace_back(read_to_host(*this, tensor)).data(), tensor.size())
        .with_columns(tensor.columns);
  };
  Routing host = routing;
  for (Tensor* tensor : {&host.logits, &host.scores, &host.chosen, &host.weights})
    *tensor = on_host(*tensor);
  for (const float** array : {&host.expert_scales, &host.selection_bias})
    *array = floats_of(on_host(view_of_floats(*array, routing.logits.columns)));
  for (int64_t token = 0; token < routing.logits.rows; ++token) choose_for_token(host, token);
  write(floats_of(host.chosen), routing.chosen);
  write(floats_of(host.weights), routing.weights);
}

void Backend::project_experts_up(const Mixture& mixture, const Tensor* up) {
  const auto run = [&](const Expert& expert, int64_t first, const std::vector<int64_t>& choices) {
    const int64_t rows = std::ssize(choices);
    const DeviceTensor input(*this, mixture.input.dtype, rows, mixture.input.columns);
    for (int64_t row = 0; row < rows; ++row)
      copy(mixture.input.slice(choices[row] / mixture.chosen.columns, 1), input.slice(row, 1));
    const Plane planes[] = {
        {expert.gate, expert.gate_bias, mixture.hidden.slice(first, rows)},
        {expert.up, expert.up_bias, (up != nullptr ? *up : mixture.hidden).slice(first, rows)}};
    project({input, mixture.norm, std::span(planes).last(expert.gate != nullptr ? 2 : 1),
             mixture.dtype, up != nullptr ? Finish::store : Finish::activate,
             mixture.nonlinearity});
  };
  for_each_chosen_expert(*this, mixture, run);
}

void Backend::project_experts_down(const Mixture& mixture) {
  const int64_t width = mixture.output.columns;
  const std::vector<float> weights = read_to_host(*this, mixture.weights);
  std::vector<float> sums(mixture.output.size());
  const auto run = [&](const Expert& expert, int64_t first, const std::vector<int64_t>& choices) {
    const DeviceTensor product(*this, mixture.output.dtype, std::ssize(choices), width);
    multiply(mixture.hidden.slice(first, product.rows), {expert.down, expert.down_bias, product},
             false);
    const std::vector<float> values = read_to_host(*this, product);
    for (int64_t i = 0; i < product.size(); ++i) {
      const int64_t choice = choices[i / width];
      sums[choice / mixture.chosen.columns * width + i % width] += weights[choice] * values[i];
    }
  };
  for_each_chosen_expert(*this, mixture, run);
  write(sums.data(), mixture.output);
}

}  // namespace bitlens
