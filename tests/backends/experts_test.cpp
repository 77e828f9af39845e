#include <algorithm>
#include <numeric>

#include "backends/layouts.h"
#include "backends/plain.h"
#include "backends/suite.h"

namespace bitlens::testing {
namespace {

/// One token's chosen experts and their weights, by the definition.
std::pair<Values, Values> plain_route(const Values& logits, const Routing& routing,
                                      const Values& scales) {
  Values chosen(logits.size());
  std::iota(chosen.begin(), chosen.end(), 0.0F);
  std::ranges::stable_sort(chosen, std::greater(),
                           [&](float expert) { return logits[static_cast<size_t>(expert)]; });
  chosen.resize(routing.chosen.columns);
  float total = 0;
  for (const float logit : logits) total += std::exp(logit);
  Values weights;
  for (const float expert : chosen) {
    const float power = std::exp(logits[static_cast<size_t>(expert)]);
    weights.push_back(power / (routing.gating == Gating::softmax ? total : 1 + power));
  }
  total = routing.renormalizes ? std::accumulate(weights.begin(), weights.end(), 0.0F) : 1;
  for (size_t rank = 0; rank < weights.size(); ++rank)
    weights[rank] *= scales[static_cast<size_t>(chosen[rank])] / total;
  return {chosen, weights};
}

TEST_P(Operations, RoutingMatchesThePlainTwin) {
  const auto device = backend(Math::exact);
  check_property(30, [&] {
    std::mt19937 random = draw_generator();
    const int64_t experts = draw(1, 40);
    const int64_t active = draw(1, experts);
    const OwnedTensor logits(*device, DType::f32, 1, experts, random_values(random, experts));
    const OwnedTensor scales(*device, DType::f32, 1, experts, random_values(random, experts));
    const OwnedTensor chosen(*device, DType::f32, 1, active);
    const OwnedTensor weights(*device, DType::f32, 1, active);
    const OwnedTensor scores(*device, DType::f32, 1, experts);
    const Routing routing{logits,          scores,          static_cast<Gating>(draw(0, 1)),
                          draw(0, 1) == 1, scales.floats(), chosen,
                          weights};
    device->score_experts(routing);
    device->choose_experts(routing);
    const auto expected = plain_route(logits.values(), routing, scales.values());
    RC_ASSERT(chosen.values() == expected.first);
    require_close(weights.values(), expected.second, 3e-6, 0);
  });
}

TEST_P(Operations, RoutingByBiasAndGroupMatchesThePlainTwin) {
  const auto device = backend(Math::exact);
  check_property(20, [&] {
    std::mt19937 random = draw_generator();
    const int64_t groups = draw(1, 5);
    const int64_t size = draw(1, 6);
    const int64_t active_groups = draw(1, groups);
    const int64_t active = draw(1, active_groups * size);
    const OwnedTensor logits(*device, DType::f32, 1, groups * size,
                             random_values(random, groups * size));
    const OwnedTensor bias(*device, DType::f32, 1, groups * size,
                           random_values(random, groups * size));
    const OwnedTensor scores(*device, DType::f32, 1, groups * size);
    const OwnedTensor chosen(*device, DType::f32, 1, active);
    const OwnedTensor weights(*device, DType::f32, 1, active);
    const Routing routing{logits,  scores,        Gating::sigmoid, draw(0, 1) == 1, nullptr, chosen,
                          weights, bias.floats(), groups,          active_groups,   0.01F,   2.5F};
    device->score_experts(routing);
    device->choose_experts(routing);
    const auto expected = plain::route(scores.values(), active, routing, bias.values(), {});
    RC_ASSERT(chosen.values() == expected.first);
    require_close(weights.values(), expected.second, 3e-6, 0);
  });
}

TEST_P(Operations, ExpertsInABatchEqualEachTokenThroughEachOfItsExperts) {
  const std::vector<Layout> layouts = every_layout();
  const auto fast = backend(Math::fast, 3);
  const auto exact = backend(Math::exact, 3);
  check_property(10, [&] {
    const bool is_prompt = draw(0, 3) == 0;  // A GPU then groups the tokens by expert.
    const std::unique_ptr<Backend>& device = is_prompt ? exact : fast;
    constexpr int64_t kExperts = 4;
    constexpr int64_t kWidth = 256;
    std::mt19937 random = draw_generator();
    const DType dtype = is_prompt || draw(0, 1) == 0 ? DType::f32 : DType::bf16;
    const int64_t tokens = is_prompt ? 17 : std::max<int64_t>(1, draw(0, 1) * draw(2, 9));
    std::vector<std::unique_ptr<Matrix>> matrices;
    const auto matrix = [&] {  // Every one has an encoding of its own.
      const Layout& layout = layouts[draw(0, std::ssize(layouts) - 1)];
      return matrices
          .emplace_back(
              device->load(std::make_shared<RandomMatrix>(layout, kWidth, kWidth, random())))
          .get();
    };
    std::vector<Expert> experts(kExperts);
    const bool is_gated = draw(0, 2) > 0;
    for (Expert& expert : experts) expert = {is_gated ? matrix() : nullptr, matrix(), matrix()};
    Values choices;
    for (int64_t token = 0; token < tokens; ++token) {
      const int64_t first = draw(0, kExperts - 1);
      choices.insert(choices.end(), {static_cast<float>(first),
                                     static_cast<float>((first + draw(1, 3)) % kExperts)});
    }
    const OwnedTensor input(*device, dtype, tokens, kWidth, random_values(random, tokens * kWidth));
    const OwnedTensor chosen(*device, DType::f32, tokens, 2, choices);
    const OwnedTensor weights(*device, DType::f32, tokens, 2, random_values(random, 2 * tokens));
    const OwnedTensor output(*device, DType::f32, tokens, kWidth);
    const OwnedTensor all_hidden(*device, dtype, 2 * tokens, kWidth);
    const OwnedTensor all_up(*device, dtype, 2 * tokens, kWidth);
    const Mixture mixture{input,  nullptr,   experts, chosen, weights, dtype, Nonlinearity::silu,
                          output, all_hidden};
    device->project_experts_up(mixture, &all_up);
    if (!is_gated) device->copy(all_up, all_hidden);
    device->activate(Nonlinearity::silu, all_hidden, is_gated ? &all_up : nullptr);
    const Values in_two_parts = all_hidden.values();
    device->project_experts_up(mixture, nullptr);
    RC_ASSERT(all_hidden.values() == in_two_parts);
    device->project_experts_down(mixture);

    Values expected(tokens * kWidth);
    const OwnedTensor hidden(*device, dtype, 1, kWidth);
    const OwnedTensor own(*device, DType::f32, 1, kWidth);
    for (int64_t slot = 0; slot < 2 * tokens; ++slot) {
      const Expert& expert = experts[static_cast<size_t>(choices[slot])];
      const Plane both[] = {{expert.gate, nullptr, hidden}, {expert.up, nullptr, hidden}};
      const Plane down{expert.down, nullptr, own};
      device->project({input.slice(slot / 2, 1), nullptr, std::span(both).last(is_gated ? 2 : 1),
                       dtype, Finish::activate});
      device->project({hidden, nullptr, {&down, 1}, dtype});
      const float weight = weights.values()[slot];
      const Values values = own.values();
      for (int64_t i = 0; i < kWidth; ++i) expected[slot / 2 * kWidth + i] += weight * values[i];
    }
    if (is_prompt) return require_same(output.values(), expected);
    require_close(output.values(), expected, 0, 1e-6 * std::ranges::max(expected));
  });
}

}  // namespace
}  // namespace bitlens::testing
