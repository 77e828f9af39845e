// Sizes are not compared here: binding the tensors has checked them.

#include <cmath>

#include "base/error.h"
#include "model/inventory.h"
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

void compare_traits(const LayerTraits& written, const LayerTraits& read) {
  expect_same("the width that RoPE turns", written.rotary_width, read.rotary_width);
  expect_same("the attention window", written.window, read.window);
  expect_same("the attention scale", written.attention_scale, read.attention_scale);
  expect_same("the attention cap", written.attention_cap, read.attention_cap);
  expect_same("the activation function", written.nonlinearity, read.nonlinearity);
}

void compare_layer(const LayerInventory& written, const LayerInventory& read) {
  compare_traits(written.traits, read.traits);
  if (written.rope != nullptr && read.rope != nullptr) compare_rope(*written.rope, *read.rope);
  expect_same("the number of settings", written.settings.size(), read.settings.size());
  for (size_t index = 0; index < written.settings.size(); ++index) {
    const Setting& setting = written.settings[index];
    std::visit(
        [&]<class Type>(const Type& value) {
          expect_same(setting.description, value, std::get<Type>(read.settings[index].value));
        },
        setting.value);
  }
}

}  // namespace

void check_same_mathematics(const ModelSpec& written, const ModelSpec& read) {
  expect_same("the embedding's scale", written.embedding_scale, read.embedding_scale);
  expect_same("the logit scale", written.logit_scale, read.logit_scale);
  expect_same("the logit cap", written.logit_cap, read.logit_cap);
  check_same_layers(take_inventory(written), take_inventory(read));
}

void check_same_layers(const Inventory& before, const Inventory& after) {
  for (size_t layer = 0; layer < before.layers.size(); ++layer) {
    with_context(fmt::format("layer {}", layer),
                 [&] { compare_layer(before.layers[layer], after.layers[layer]); });
  }
  expect_same("the number of norms", before.norms.size(), after.norms.size());
  for (size_t index = 0; index < before.norms.size(); ++index)
    expect_same("a norm's epsilon", before.norms[index]->epsilon, after.norms[index]->epsilon);
}

}  // namespace bitlens
