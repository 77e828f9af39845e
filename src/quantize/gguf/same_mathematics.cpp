// Sizes are not compared here: binding the tensors has checked them.

#include <cmath>

#include "base/error.h"
#include "model/module_index.h"
#include "quantize/gguf/gguf_settings.h"

namespace bitlens {
namespace {

template <class Value>
void expect_same(std::string_view setting, const Value& written, const Value& read) {
  bool is_same = written == read;
  if constexpr (std::is_same_v<Value, float>)
    is_same = std::abs(written - read) <= 1e-5 * std::abs(written) + 1e-20;
  if (!is_same) fail("{} is {}, and would be read as {}", setting, written, read);
}

/// Dynamic scaling starts only beyond the trained context, and the rows of q and k are ordered for
/// the architecture's pairing.
void compare_rope(const RopeSpec& written, const RopeSpec& read) {
  expect_same("RoPE's magnitude", written.magnitude, read.magnitude);
  for (const auto frequencies : {&RopeSpec::frequencies, &RopeSpec::long_frequencies}) {
    expect_same("the number of RoPE's frequencies", (written.*frequencies).size(),
                (read.*frequencies).size());
    for (size_t pair = 0; pair < (written.*frequencies).size(); ++pair)
      expect_same("a frequency of RoPE", (written.*frequencies)[pair], (read.*frequencies)[pair]);
  }
}

void compare_layer(const LayerSpec& written, const LayerSpec& read) {
  if (written.attention && written.attention->rope && read.attention && read.attention->rope)
    compare_rope(*written.attention->rope, *read.attention->rope);
  if (!written.experts || !read.experts) return;
  expect_same("renormalizing the experts' weights", written.experts->renormalizes,
              read.experts->renormalizes);
  expect_same("the factor on the experts' sum", written.experts->sum_factor,
              read.experts->sum_factor);
}

void compare_traits(const LayerTraits& written, const LayerTraits& read) {
  expect_same("the width that RoPE turns", written.rotary_width, read.rotary_width);
  expect_same("the attention window", written.window, read.window);
  expect_same("the attention scale", written.attention_scale, read.attention_scale);
  expect_same("the attention cap", written.attention_cap, read.attention_cap);
  expect_same("the activation function", written.nonlinearity, read.nonlinearity);
}

}  // namespace

void check_same_mathematics(const ModelSpec& written, const ModelSpec& read) {
  const ModelTraits before = traits_of(written);
  const ModelTraits after = traits_of(read);
  expect_same("the logit scale", before.logit_scale, after.logit_scale);
  expect_same("the logit cap", before.logit_cap, after.logit_cap);
  for (size_t layer = 0; layer < written.layers.size(); ++layer) {
    with_context(fmt::format("layer {}", layer), [&] {
      compare_traits(before.layers[layer], after.layers[layer]);
      compare_layer(written.layers[layer], read.layers[layer]);
    });
  }
}

}  // namespace bitlens
