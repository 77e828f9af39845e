#include "compare/probe.h"

namespace bitlens {

template <class Use>
void Probe::for_each_logits(const Use& use) {
  constexpr int64_t kRows = 128;
  const int64_t vocabulary = model_.spec.vocabulary();
  for (int64_t first = 0; first < tokens_; first += kRows) {
    const int64_t rows = std::min(kRows, tokens_ - first);
    const Array logits = driver_.logits(first, rows);
    pool_.run(rows, [&](int64_t row, int /*thread*/) {
      use(first + row, logits.values.subspan(row * vocabulary, vocabulary));
    });
  }
}

void Probe::run_from_residual(const LayerRange& layers) {
  driver_.run_whole({.rows = rows_, .residual = residuals_[layers.first].values, .layers = layers});
}

Probe::Probe(const std::string& source, const ModelSpec& spec, const StoredWeights& stored,
             const LoadOptions& options, std::span<const Window> sample)
    : model_(source, spec, stored,
             {.dtype = DType::f32,
              .math = Math::exact,
              .device = options.device,
              .threads = options.threads}),
      driver_(model_),
      pool_(options.threads) {
  for (const Window& window : sample) {
    rows_.push_back({std::ssize(window), window});
    tokens_ += std::ssize(window);
  }
  if (traits_of(spec, model_.inventory()).can_start_anywhere) {
    driver_.run_whole({.rows = rows_, .layers = {0, 0}});
    residuals_.push_back(driver_.residual());
    for (int64_t layer = 0; layer < spec.layer_count(); ++layer) {
      run_from_residual({layer, layer + 1});
      residuals_.push_back(driver_.residual());
    }
  } else {
    driver_.run_whole({rows_});
  }
  expected_.resize(tokens_);
  for_each_logits(
      [&](int64_t token, std::span<const float> logits) { expected_[token].emplace(logits); });
}

double Probe::divergence_with(const Replacements& replacements,
                              std::optional<int64_t> first_layer) {
  std::vector<std::unique_ptr<Matrix>> held;
  for (const auto& [linear, matrix] : replacements)
    model_.weights.swap_matrix(*linear, held.emplace_back(model_.backend->load(matrix)));
  if (first_layer && !residuals_.empty()) {
    run_from_residual({*first_layer});
  } else {
    driver_.run_whole({rows_});
  }
  std::vector<double> divergences(tokens_);
  for_each_logits([&](int64_t token, std::span<const float> logits) {
    divergences[token] = expected_[token]->divergence_to(logits, log_normalizer(logits));
  });
  for (size_t index = 0; index < held.size(); ++index)
    model_.weights.swap_matrix(*replacements[index].first, held[index]);
  return estimate_mean(divergences).mean;
}

}  // namespace bitlens
