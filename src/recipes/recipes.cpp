#include "recipes/recipes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/error.h"
#include "base/log.h"
#include "base/text/nearest.h"
#include "families/safetensors.h"

namespace bitlens {
namespace {

std::string with_case(std::string text, int (*change)(int)) {
  for (char& letter : text) letter = static_cast<char>(change(static_cast<unsigned char>(letter)));
  return text;
}

const Preset& find_preset(const std::string& name) {
  std::vector<std::string_view> names;
  for (const Preset& preset : presets()) {
    if (preset.name == with_case(name, tolower)) return preset;
    names.push_back(preset.name);
  }
  fail("unknown recipe \"{}\"; expected one of {}", name, fmt::join(names, ", "));
}

int read_whole_number(std::string_view text) {
  int number = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (problem != std::errc() || end != text.data() + text.size())
    fail("expected a whole number, found \"{}\"", text);
  return number;
}

}  // namespace

Recipe::Recipe(std::string_view text)
    : preset_(find_preset(std::string(text.substr(0, text.find(','))))) {
  std::istringstream items{std::string(text)};
  std::string item;
  std::getline(items, item, ',');
  while (std::getline(items, item, ',')) {
    with_context(fmt::format("the override \"{}\"", item), [&] {
      const size_t sign = item.find('=');
      if (sign == std::string::npos) fail("expected NAME=ENCODING");
      std::string_view name = without_wrappers(std::string_view(item).substr(0, sign));
      if (name.ends_with(".weight")) name = name.substr(0, name.rfind('.'));
      if (name != "group")
        return overrides_.push_back({std::string(name), read_encoding(item.substr(sign + 1))});
      if (preset_.scheme != Scheme::mlx) fail("only MLX has a choice of groups");
      if (!overrides_.empty()) fail("it must come first");
      preset_.group =
          Quantization::affine(preset_.bits, read_whole_number(item.substr(sign + 1))).group;
    });
  }
}

Quantization Recipe::read_encoding(const std::string& text) const {
  const std::string upper = with_case(text, toupper);
  if (upper == "DENSE") return {};
  if (preset_.scheme == Scheme::gguf && (upper == "F16" || upper == "BF16"))
    return Quantization::half(upper == "F16" ? DType::f16 : DType::bf16);
  if (preset_.scheme == Scheme::gguf)
    return upper.starts_with('Q') ? Quantization::ggml(upper) : k_quant_of(read_whole_number(text));
  if (preset_.scheme == Scheme::bitsandbytes) {
    if (upper != "NF4" && upper != "4") fail("expected nf4 or dense, found \"{}\"", text);
    return Quantization::nf4();
  }
  const size_t letter = upper.find('G');  // As in "8g32".
  return Quantization::affine(
      read_whole_number(text.substr(0, letter)),
      letter == std::string::npos ? preset_.group : read_whole_number(text.substr(letter + 1)));
}

bool Recipe::Override::matches(const MatrixGroup& group) const {
  return std::ranges::any_of(group.aliases, [&](const std::string& alias) {
    return fnmatch(pattern.c_str(), alias.c_str(), 0) == 0;
  });
}

Quantization Recipe::choose(const ModelSpec& spec, const MatrixGroup& group,
                            const RoleSpec& part) const {
  for (auto override = overrides_.rbegin(); override != overrides_.rend(); ++override) {
    if (override->matches(group)) return override->quantization;
  }
  if (part.role == "router") return {};  // A small error there picks another expert.
  return preset_.choose(preset_, {spec, group, part});
}

Quantization Recipe::choose_for_file(const ModelSpec& spec, const MatrixGroup& group) const {
  return choose(spec, group, group.parts[0]).fitted_to(group.first().columns);
}

void Recipe::check(const ModelSpec& spec, std::span<const MatrixGroup> groups,
                   const StoredWeights& weights) const {
  std::vector<std::string> names;
  int64_t ragged = 0;
  for (const MatrixGroup& group : groups) {
    names.push_back(group.name);
    for (const RoleSpec& part : group.parts) {
      const StoredMatrix& matrix = *weights.linears.at(part.linear).weight;
      if (!matrix.is_quantized()) continue;
      fail("cannot quantize to {}: the checkpoint is quantized already ({} is {})", preset_.name,
           part.role, matrix.encoding());
    }
    const Quantization chosen = choose(spec, group, group.parts[0]);
    if (!chosen.is_none() && chosen.fitted_to(group.first().columns).is_none())
      ragged += std::ssize(group.parts);
  }
  for (const Override& override : overrides_) {
    const auto is_named = [&](const MatrixGroup& group) { return override.matches(group); };
    if (std::ranges::any_of(groups, is_named)) continue;
    fail("the override \"{}\" names no matrix; the nearest are {}", override.pattern,
         fmt::join(nearest_names(override.pattern, names), ", "));
  }
  if (ragged > 0) {
    log(LogLevel::warning, "{} matrices stay unquantized: their rows do not divide into groups",
        ragged);
  }
}

void Recipe::apply(const ModelSpec& spec, StoredWeights& weights) const {
  const std::vector<MatrixGroup> groups = group_matrices(spec);
  check(spec, groups, weights);
  for (const MatrixGroup& group : groups) {
    Quantization chosen;
    for (const RoleSpec& part : group.parts) {
      if (&part == group.parts.data() || !group.is_experts()) chosen = choose(spec, group, part);
      StoredMatrixPtr& matrix = weights.linears.at(part.linear).weight;
      matrix = quantize(matrix, chosen.fitted_to(matrix->columns()));
    }
  }
  log(LogLevel::info, "quantizing to {} as it loads, holding one row at a time as f32",
      preset_.name);
}

void Recipe::apply_to_tower(const Inventory& inventory, StoredWeights& weights) const {
  if (preset_.scheme != Scheme::gguf) return;
  const Quantization chosen =
      read_encoding(preset_.bits == 16 ? std::string(preset_.name) : "Q8_0");
  for (const ProjectionSpec& projection : inventory.projections) {
    for (const RoleSpec& plane : projection.planes) {
      StoredMatrixPtr& matrix = weights.linears.at(plane.linear).weight;
      if (plane.role == "patches" || plane.role == "positions" || plane.linear->is_conv1d ||
          matrix->is_quantized())
        continue;
      matrix = quantize(matrix, chosen.fitted_to(matrix->columns()));
    }
  }
}

}  // namespace bitlens
