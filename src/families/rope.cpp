#include "families/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace bitlens {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// Moves a frequency `share` of the way to itself slowed by `factor`.
float slow_down(float frequency, double factor, double share) {
  share = std::clamp(share, 0.0, 1.0);
  return static_cast<float>(frequency * (1 - share) + frequency / factor * share);
}

/// Slows the pairs that turn fewer than `low` times over the original context, keeps those that
/// turn more than `high` times, and blends those between.
void scale_llama3(const Config& scaling, RopeSpec& rope) {
  const double low = scaling.positive("low_freq_factor");
  const double high = scaling.positive("high_freq_factor");
  const double original = scaling.positive("original_max_position_embeddings");
  if (high < low) fail("expected high_freq_factor to be at least {}, found {}", low, high);
  for (float& frequency : rope.frequencies) {
    const double turns = original * frequency / kTurn;
    const double share = turns >= high ? 0 : (high - turns) / (high - low);
    frequency = slow_down(frequency, scaling.positive("factor"), share);
  }
}

/// YaRN does the like by pair number, and sharpens attention to make up for the longer context.
void scale_yarn(const Config& scaling, double theta, double context, RopeSpec& rope) {
  const double original = scaling.positive("original_max_position_embeddings", context);
  const double factor = scaling.positive("factor", context / original);
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    return pairs * std::log(original / (turns * kTurn)) / std::log(theta);
  };
  double first = pair_that_turns(scaling.positive("beta_fast", 32));
  double last = pair_that_turns(scaling.positive("beta_slow", 1));
  if (scaling.flag("truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  if (first == last) last += 0.001;
  for (size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    const double share = (static_cast<double>(pair) - first) / (last - first);
    rope.frequencies[pair] = slow_down(rope.frequencies[pair], factor, share);
  }

  const auto growth = [&](double rate) { return 1 + 0.1 * rate * std::log(std::max(factor, 1.0)); };
  const double rate = scaling.number("mscale", 0);
  const double common_rate = scaling.number("mscale_all_dim", 0);
  const double inferred =
      rate != 0 && common_rate != 0 ? growth(rate) / growth(common_rate) : growth(1);
  rope.magnitude = static_cast<float>(scaling.positive("attention_factor", inferred));
}

void divide_frequencies(const std::vector<double>& divisors, RopeSpec& rope) {
  if (divisors.size() != rope.frequencies.size()) {
    fail("expected {} RoPE frequency factors, found {}", rope.frequencies.size(), divisors.size());
  }
  for (size_t pair = 0; pair < divisors.size(); ++pair) {
    rope.frequencies[pair] /= static_cast<float>(divisors[pair]);
  }
}

}  // namespace

RopeSpec describe_rope(const Config& config, int64_t head_width, int64_t context) {
  const Config parameters = config.section("rope_parameters");
  const Config scaling = config.has("rope_scaling") ? config.section("rope_scaling") : parameters;
  const double theta = scaling.positive(
      "rope_theta", parameters.positive("rope_theta", config.positive("rope_theta", 10000)));
  const double share =
      scaling.positive("partial_rotary_factor", config.positive("partial_rotary_factor", 1));
  if (share != 1) fail("expected a partial_rotary_factor of 1, found {}", share);
  const int64_t rotated = config.size("rotary_dim", head_width);
  if (rotated != head_width || rotated % 2 != 0) {
    fail("expected RoPE over all of an even head width, found {} of {}", rotated, head_width);
  }

  RopeSpec rope;
  for (int64_t pair = 0; pair < rotated / 2; ++pair) {
    // In f32, as transformers has it: at long range, one unit in the last place shows.
    const float exponent = static_cast<float>(2 * pair) / static_cast<float>(rotated);
    rope.frequencies.push_back(1 / std::pow(static_cast<float>(theta), exponent));
  }
  if (scaling.has("frequency_divisors"))
    divide_frequencies(scaling.numbers("frequency_divisors"), rope);

  const std::string type = scaling.text("rope_type", scaling.text("type", "default"));
  if (type == "linear") {
    for (float& frequency : rope.frequencies)
      frequency /= static_cast<float>(scaling.positive("factor"));
  } else if (type == "llama3") {
    scale_llama3(scaling, rope);
  } else if (type == "yarn") {
    scale_yarn(scaling, theta, static_cast<double>(context), rope);
  } else if (type != "default") {
    fail("unknown RoPE scaling \"{}\"; expected default, linear, llama3 or yarn", type);
  }
  return rope;
}

}  // namespace bitlens
