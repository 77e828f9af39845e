#include "families/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "forward/blocks/attention.h"
#include "model/rotations.h"

namespace bitlens {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr std::string_view kOriginal = "original_max_position_embeddings";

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
  const double original = scaling.positive(kOriginal);
  if (high < low) fail("expected high_freq_factor to be at least {}, found {}", low, high);
  for (float& frequency : rope.frequencies) {
    const double turns = original * frequency / kTurn;
    const double share = turns >= high ? 0 : (high - turns) / (high - low);
    frequency = slow_down(frequency, scaling.positive("factor"), share);
  }
}

/// YaRN does the like by pair number, and sharpens attention to make up for the longer context.
void scale_yarn(const Config& scaling, double theta, double context, RopeSpec& rope) {
  const double original = scaling.positive(kOriginal, context);
  const double factor = scaling.positive("factor", context / original);
  rope.factor = static_cast<float>(factor);
  rope.original_context = static_cast<int64_t>(std::min(original, 0x1p30));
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

std::vector<float> divide_frequencies(std::vector<float> frequencies,
                                      const std::vector<double>& divisors) {
  if (divisors.size() != frequencies.size()) {
    fail("expected {} RoPE frequency factors, found {}", frequencies.size(), divisors.size());
  }
  for (size_t pair = 0; pair < divisors.size(); ++pair) {
    if (!(divisors[pair] > 0))
      fail("expected RoPE frequency factors above zero, found {}", divisors[pair]);
    frequencies[pair] /= static_cast<float>(divisors[pair]);
  }
  return frequencies;
}

/// LongRoPE has one set of divisors for sequences within the original context, and one for longer
/// ones.
void scale_longrope(const Config& scaling, double context, RopeSpec& rope) {
  rope.original_context = scaling.size(kOriginal);
  rope.long_frequencies = divide_frequencies(rope.frequencies, scaling.numbers("long_factor"));
  rope.frequencies = divide_frequencies(rope.frequencies, scaling.numbers("short_factor"));
  const auto original = static_cast<double>(rope.original_context);
  const double factor = std::max(scaling.positive("factor", context / original), 1.0);
  const double inferred = std::sqrt(1 + std::log(factor) / std::log(original));
  rope.magnitude = static_cast<float>(scaling.positive("attention_factor", inferred));
}

std::string scaling_type(const Config& settings, const std::string& fallback = "default") {
  const std::string type = settings.text("rope_type", settings.text("type", fallback));
  if (type == "mrope") return "default";  // For text, its three axes coincide.
  // Phi-3 has had three names for LongRoPE.
  return (type == "su" || type == "yarn") && settings.has("long_factor") ? "longrope" : type;
}

/// Unscaled, over a `share` of each head.
RopeSpec plain_rope(const Config& config, double theta, int64_t head_width, double share) {
  const int64_t rotated =
      config.size("rotary_dim", static_cast<int64_t>(static_cast<double>(head_width) * share));
  if (rotated > head_width || rotated % 2 != 0) {
    fail("expected RoPE over an even part of a head, found {} of {}", rotated, head_width);
  }
  return {rope_frequencies(static_cast<float>(theta), rotated / 2)};
}

}  // namespace

RopeSpec describe_rope(const Config& config, int64_t head_width, bool is_local) {
  const Config all = config.section("rope_parameters");
  const Config current =
      is_local ? all.section("sliding_attention") : all.section("full_attention").over(all);
  const Config older = is_local ? Config() : config.section("rope_scaling");
  Config scaling = older.over(current);
  // As in transformers, an original context among the model's own settings comes first.
  if (config.has(kOriginal)) scaling = scaling.with(kOriginal, config.number(kOriginal));
  const std::string type = scaling_type(older, scaling_type(current));

  const int64_t context = config.size("max_position_embeddings", 2048);
  const double theta = scaling.positive(
      "rope_theta", config.positive(is_local ? "rope_local_base_freq" : "rope_theta", 10000));
  const double share =
      scaling.positive("partial_rotary_factor", config.positive("partial_rotary_factor", 1));
  if (share > 1) fail("expected a partial_rotary_factor of at most 1, found {}", share);

  RopeSpec rope = plain_rope(config, theta, head_width, type == "proportional" ? 1 : share);
  rope.base = static_cast<float>(theta);
  rope.scaling = type;
  if (scaling.has("frequency_divisors"))
    rope.frequencies = divide_frequencies(rope.frequencies, scaling.numbers("frequency_divisors"));
  if (type == "linear") {
    rope.factor = static_cast<float>(scaling.positive("factor"));
    for (float& frequency : rope.frequencies) frequency /= rope.factor;
  } else if (type == "proportional") {  // The pairs span the whole head, but only the first turn.
    const auto turning = static_cast<int64_t>(share * static_cast<double>(rope.frequencies.size()));
    std::fill(rope.frequencies.begin() + turning, rope.frequencies.end(), 0.0F);
    for (float& frequency : rope.frequencies)
      frequency /= static_cast<float>(scaling.positive("factor", 1));
  } else if (type == "dynamic") {
    rope.original_context = context;
    rope.dynamic_factor = static_cast<float>(scaling.positive("factor"));
  } else if (type == "llama3") {
    scale_llama3(scaling, rope);
  } else if (type == "yarn") {
    scale_yarn(scaling, theta, static_cast<double>(context), rope);
  } else if (type == "longrope") {
    scale_longrope(scaling, static_cast<double>(context), rope);
  } else if (type != "default") {
    fail(
        "unknown RoPE scaling \"{}\"; expected default, linear, dynamic, llama3, yarn, longrope or "
        "proportional",
        type);
  }
  return rope;
}

void interleave_rope_axes(const Config& config, const std::vector<double>& usual, ModelSpec& spec) {
  const Config settings = config.section("rope_scaling").over(config.section("rope_parameters"));
  const std::vector<double> sections =
      settings.has("mrope_section") ? settings.numbers("mrope_section") : usual;
  if (sections.size() < 3) settings.find("mrope_section").expected("three numbers");
  for (LayerSpec& layer : spec.stack.layers) {
    if (layer.find<AttentionBlock>() == nullptr) continue;
    RopeSpec& rope = *layer.get<AttentionBlock>().rope;
    for (size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
      const bool is_within = static_cast<double>(pair) < 3 * sections[pair % 3];
      rope.axes.push_back(is_within ? static_cast<RopeAxis>(pair % 3) : RopeAxis::sequence);
    }
  }
}

Config with_default_rope(const Config& config, std::string_view parameters) {
  if (config.has("rope_parameters") || config.has("rope_scaling")) return config;
  return Config::parse(fmt::format(R"({{"rope_parameters": {}}})", parameters)).over(config);
}

}  // namespace bitlens
