#include "families/mamba2_parts.h"

#include "base/error.h"

namespace bitlens {

Mamba2Block mamba2_block(const LayerParts& parts, std::string_view module) {
  const Config& config = parts.config;
  const auto name = [&](std::string_view own, std::string_view gguf) {
    return parts.name(fmt::format("{}.{}", module, own), gguf);
  };
  const int64_t heads = config.size("mamba_n_heads");
  const int64_t groups = config.size("mamba_n_groups");
  const int64_t channels = config.has("mamba_d_inner") ? config.size("mamba_d_inner")
                                                       : heads * config.size("mamba_d_head");
  const bool has_bias = config.flag("mamba_proj_bias", false);
  if (heads % groups != 0 || channels % heads != 0)
    fail("{} channels cannot be {} Mamba heads in {} groups", channels, heads, groups);
  // An infinite upper limit is spelled as a text, as an object, or as a huge number.
  constexpr double kNoLimit = 1e30;
  if (config.number_in("time_step_limit", 0).value_or(0) > 0 ||
      config.number_in("time_step_limit", 1).value_or(kNoLimit) < kNoLimit)
    fail("a time_step_limit other than from 0 to infinity is not supported");

  Mamba2Block block;
  block.head_width = channels / heads;
  block.state_size = config.size("mamba_d_state");
  block.gate_in.rows = block.x_in.rows = channels;
  block.b_in.rows = block.c_in.rows = groups * block.state_size;
  block.step_in.rows = heads;
  split_fused({name("in_proj", "ssm_in"), 0, parts.width(), has_bias},
              {&block.gate_in, &block.x_in, &block.b_in, &block.c_in, &block.step_in});

  ArraySpec convolution{name("conv1d", "ssm_conv1d"), channels, config.size("mamba_d_conv", 4),
                        config.flag("mamba_conv_bias", true)};
  convolution.fused_channels = channels + 2 * block.b_in.rows;
  for (ArraySpec& own : block.convolutions) {
    own = convolution;
    convolution.first_channel += own.channels;
    convolution.channels = block.b_in.rows;
  }
  block.rates = {.name = name("A_log", "ssm_a"), .channels = heads, .is_log_decay = true};
  block.step_bias = {name("dt_bias", "ssm_dt.bias"), heads};
  block.skip = {name("D", "ssm_d"), heads};
  block.norm = parts.norm(fmt::format("{}.norm", module), "ssm_norm", channels);
  block.norm.groups = groups;
  block.out = {name("out_proj", "ssm_out"), parts.width(), channels, has_bias};
  return block;
}

std::vector<GgufKey> with_mamba2_keys(std::vector<GgufKey> keys) {
  keys.insert(keys.end(), {{"ssm.conv_kernel", "/mamba_d_conv"},
                           {"ssm.state_size", "/mamba_d_state"},
                           {"ssm.group_count", "/mamba_n_groups"},
                           {"ssm.inner_size", "/mamba_d_inner"},
                           {"ssm.time_step_rank", "/mamba_n_heads"}});
  return keys;
}

}  // namespace bitlens
