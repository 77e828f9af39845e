#include "bitlens/steering.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/containers/safetensors_file.h"
#include "checkpoint/containers/shapes.h"
#include "checkpoint/safetensors/safetensors_checkpoint.h"
#include "families/gguf/reading.h"

namespace bitlens {
namespace {

int64_t layers_before(std::string_view name) {
  struct Spelling {
    std::string_view start;
    std::string_view end;
    int64_t shift;
  };
  for (const auto& [start, end, shift] :
       {Spelling{"direction.", "", 1}, Spelling{"blocks.", ".hook_resid_post", 1},
        Spelling{"blocks.", ".hook_resid_pre", 0}}) {
    if (!name.starts_with(start)) continue;
    uint16_t layer = 0;
    const char* last = name.data() + name.size();
    const auto [rest, problem] = std::from_chars(name.data() + start.size(), last, layer);
    if (problem == std::errc() && std::string_view(rest, last) == end) return layer + shift;
  }
  fail("expected a name such as direction.3, blocks.3.hook_resid_post or blocks.3.hook_resid_pre");
}

std::vector<StoredTensor> read_loose_tensors(const std::filesystem::path& file) {
  std::vector<StoredTensor> tensors;
  if (file.extension() == ".safetensors") {
    for (const auto& [name, raw] : read_safetensors_file(file))
      tensors.push_back(plain_tensor(name, raw));
  } else {
    for (const auto& [name, tensor] : open_gguf_checkpoint(file).tensors) tensors.push_back(tensor);
  }
  return tensors;
}

}  // namespace

Steering Steering::load(const std::filesystem::path& file) {
  Steering steering;
  for (const StoredTensor& tensor : read_loose_tensors(file)) {
    with_context(fmt::format("{}: tensor {}", file.string(), tensor.name), [&] {
      const int64_t place = layers_before(tensor.name);
      if (!tensor.matrix) fail("{}", tensor.problem);
      if (tensor.matrix->rows() != 1) fail("expected a vector, found {}", shape_text(tensor.shape));
      steering.add({{{place, tensor.matrix->decode()}}});
    });
  }
  if (steering.directions.empty()) fail("{}: expected steering vectors, found none", file.string());
  return steering;
}

void Steering::add(const Steering& other, float scale) {
  silenced_heads.insert(other.silenced_heads.begin(), other.silenced_heads.end());
  for (const auto& [place, addend] : other.directions) {
    std::vector<float>& sum = directions.try_emplace(place, addend.size()).first->second;
    if (sum.size() != addend.size())
      fail("cannot add steering vectors of widths {} and {}", sum.size(), addend.size());
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += scale * addend[i];
  }
}

void Steering::check_heads(const ModelTraits& traits) const {
  for (const auto& [layer, head] : silenced_heads) {
    const bool is_there = layer >= 0 && layer < std::ssize(traits.layers) && head >= 0 &&
                          head < traits.layers[layer].heads;
    if (!is_there) fail("the model has no head {} in layer {}", head, layer);
  }
}

void Steering::check(const ModelShape& shape) const {
  for (const auto& [place, direction] : directions) {
    if (place < 0 || place > shape.layers) {
      fail("a steering vector follows layer {}, but the model's last is {}", place - 1,
           shape.layers - 1);
    }
    if (std::ssize(direction) != shape.width)
      fail("expected steering vectors of width {}, found {}", shape.width, direction.size());
    if (!std::ranges::all_of(direction, [](float value) { return std::isfinite(value); }))
      fail("a steering vector holds a value that is not finite");
  }
}

}  // namespace bitlens
