#pragma once

#include "base/thread_pool.h"
#include "compare/distribution.h"
#include "engine/driver.h"
#include "generate/windows.h"

namespace bitlens {

/// Runs a model over a sample in exact f32 with some of its matrices replaced, so that nothing but
/// they can move the result.
class Probe {
 public:
  using Replacements = std::vector<std::pair<const LinearSpec*, StoredMatrixPtr>>;

  /// `source` names the checkpoint in messages. The spec and the sample must outlive it.
  Probe(const std::string& source, const ModelSpec& spec, const StoredWeights& stored,
        const LoadOptions& options, std::span<const Window> sample);

  /// The mean divergence from the model as it is. No layer before `first_layer` may be touched.
  double divergence_with(const Replacements& replacements, std::optional<int64_t> first_layer);

 private:
  /// Calls `use(token, logits)` for each token of the sample, on several threads.
  template <class Use>
  void for_each_logits(const Use& use);

  /// Runs the sample through `layers`, from the residual that was kept for the first of them.
  void run_from_residual(const LayerRange& layers);

  LoadedModel model_;
  Driver driver_;
  ThreadPool pool_;
  std::vector<Driver::Row> rows_;
  int64_t tokens_ = 0;
  /// Before each layer and after the last, if a pass can start there.
  std::vector<Array> residuals_;
  std::vector<std::optional<Distribution>> expected_;
};

}  // namespace bitlens
