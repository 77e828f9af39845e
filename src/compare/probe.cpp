#include "compare/probe.h"

#include "base/os/system.h"
#include "model/module_index.h"
#include "model/rotations.h"

namespace bitlens {

template <class Use>
void Probe::for_each_logits(const Use& use) {
  constexpr int64_t kRows = 128;
  for (int64_t first = 0; first < std::ssize(tokens_); first += kRows) {
    const int64_t rows = std::min(kRows, std::ssize(tokens_) - first);
    const Array logits = decoder_.logits(first, rows);
    pool_.run(rows, [&](int64_t row, int /*thread*/) {
      use(first + row, logits.values.subspan(row * spec_.vocabulary(), spec_.vocabulary()));
    });
  }
}

Probe::Probe(const ModelSpec& spec, const StoredWeights& stored, const LoadOptions& options,
             std::span<const Window> sample)
    : spec_(spec),
      backend_(open_backend({options.device, options.threads, Math::exact})),
      weights_(spec, stored, *backend_),
      host_memory_(std::make_shared<Recycler>(physical_memory() / 16)),
      decoder_(spec, weights_, *backend_, *host_memory_, DType::f32),
      pool_(options.threads) {
  for (const Window& window : sample) {
    const int64_t length = std::ssize(window);
    SequenceCache& cache = caches_.emplace_back(
        spec, *backend_, SequenceCache::Sizes{DType::f32, length, length, false, true});
    cache.resume(0, next_leg(spec, length - 1, length).is_long);
    runs_.push_back({&cache, 0, length, length});
    tokens_.insert(tokens_.end(), window.begin(), window.end());
  }
  if (traits_of(spec).can_start_anywhere) {
    decoder_.step({.runs = runs_, .tokens = tokens_, .stop_layer = 0});
    residuals_.push_back(decoder_.residual());
    for (int64_t layer = 0; layer < std::ssize(spec.layers); ++layer) {
      decoder_.step({runs_, tokens_, residuals_.back().values, layer, layer + 1});
      residuals_.push_back(decoder_.residual());
    }
  } else {
    decoder_.step({runs_, tokens_});
  }
  expected_.resize(tokens_.size());
  for_each_logits(
      [&](int64_t token, std::span<const float> logits) { expected_[token].emplace(logits); });
}

double Probe::divergence_with(const Replacements& replacements,
                              std::optional<int64_t> first_layer) {
  std::vector<std::unique_ptr<Matrix>> held;
  for (const auto& [linear, matrix] : replacements)
    weights_.swap_matrix(*linear, held.emplace_back(backend_->load(matrix)));
  if (first_layer && !residuals_.empty()) {
    decoder_.step({runs_, tokens_, residuals_[*first_layer].values, *first_layer});
  } else {
    decoder_.step({runs_, tokens_});
  }
  std::vector<double> divergences(tokens_.size());
  for_each_logits([&](int64_t token, std::span<const float> logits) {
    divergences[token] = expected_[token]->divergence_to(logits, log_normalizer(logits));
  });
  for (size_t index = 0; index < held.size(); ++index)
    weights_.swap_matrix(*replacements[index].first, held[index]);
  return estimate_mean(divergences).mean;
}

}  // namespace bitlens
