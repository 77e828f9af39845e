#include "compare/proposals.h"

#include <cmath>

#include "recipes/recipes.h"

namespace bitlens {
namespace {

struct Widening {
  std::string encoding;
  uint64_t extra_bytes = 0;
  double gain = 0;
};

/// Staying as it is, and then every wider encoding.
std::vector<Widening> widenings_of(const ProbedTensor& tensor, Scheme scheme) {
  const StoredMatrix& part = *tensor.part;
  const auto weights = static_cast<double>(part.rows() * part.columns());
  const auto bytes = static_cast<double>(part.bytes());
  const bool has_plain_codes = part.layout().bits > 0 && part.layout().grid.width == 0;
  const double bits = has_plain_codes ? part.layout().bits : 8 * bytes / weights;

  std::vector<Widening> found(1);
  const auto add = [&](const std::string& encoding, double new_bits, double new_bytes) {
    if (new_bits <= bits) return;
    const double extra =
        std::max(new_bytes / bytes - 1, 0.0) * static_cast<double>(tensor.measured.bytes);
    const double gain = tensor.measured.divergence * (1 - std::pow(4.0, bits - new_bits));
    found.push_back({encoding, static_cast<uint64_t>(std::llround(extra)), gain});
  };
  if (scheme == Scheme::bitsandbytes) {
    add("dense", 16, weights * size_of(tensor.source->layout().dtype));
    return found;
  }
  const int own_group = part.layout().group;
  const int group = own_group == 32 || own_group == 128 ? own_group : 64;
  for (const int width : {3, 4, 5, 6, 8}) {
    if (scheme == Scheme::gguf && width == 3) continue;
    const Quantization to =
        (scheme == Scheme::gguf ? k_quant_of(width) : Quantization::affine(width, group))
            .fitted_to(part.columns());
    if (to.is_none()) continue;
    add(scheme == Scheme::gguf ? std::string(to.ggml_name) : std::to_string(width), to.bits,
        static_cast<double>(quantize(tensor.source, to)->bytes()));
  }
  return found;
}

}  // namespace

std::vector<Comparison::Override> propose_overrides(std::span<const ProbedTensor> tensors,
                                                    Scheme scheme, uint64_t budget) {
  std::vector<std::vector<Widening>> choices;
  for (const ProbedTensor& tensor : tensors) choices.push_back(widenings_of(tensor, scheme));
  std::vector<Widening> chosen(tensors.size());
  while (true) {
    const Widening* best = nullptr;
    size_t best_tensor = 0;
    double best_rate = 0;
    for (size_t index = 0; index < tensors.size(); ++index) {
      for (const Widening& next : choices[index]) {
        const Widening& now = chosen[index];
        if (next.extra_bytes < now.extra_bytes || next.extra_bytes - now.extra_bytes > budget)
          continue;
        const double rate =
            (next.gain - now.gain) / static_cast<double>(next.extra_bytes - now.extra_bytes + 1);
        if (rate <= best_rate) continue;
        best = &next;
        best_tensor = index;
        best_rate = rate;
      }
    }
    if (best == nullptr) break;
    budget -= best->extra_bytes - chosen[best_tensor].extra_bytes;
    chosen[best_tensor] = *best;
  }

  std::vector<Comparison::Override> overrides;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const auto& [encoding, extra_bytes, gain] = chosen[index];
    if (!encoding.empty())
      overrides.push_back({tensors[index].measured.name, encoding, extra_bytes, gain});
  }
  std::ranges::stable_sort(overrides, std::greater(), &Comparison::Override::gain);
  return overrides;
}

uint64_t default_budget(const ModelSpec& spec) {
  const Recipe mixed("mixed_4_8");
  uint64_t bytes = 0;
  for (const MatrixGroup& group : group_matrices(spec)) {
    const int bits = mixed.choose_for_file(spec, group).bits;
    for (const RoleSpec& part : group.parts)
      bytes += part.linear->rows * part.linear->columns * std::max(bits - 4, 0) / 8;
  }
  return bytes - bytes / 100;
}

}  // namespace bitlens
