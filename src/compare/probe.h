#pragma once

#include <deque>

#include "base/thread_pool.h"
#include "compare/distribution.h"
#include "generate/windows.h"
#include "model/decoder.h"

namespace bitlens {

/// Runs a model over a sample in exact f32 with some of its matrices replaced, so that nothing but
/// they can move the result.
class Probe {
 public:
  using Replacements = std::vector<std::pair<const LinearSpec*, StoredMatrixPtr>>;

  Probe(const ModelSpec& spec, const StoredWeights& stored, const LoadOptions& options,
        std::span<const Window> sample);

  /// The mean divergence from the model as it is. No layer before `first_layer` may be touched.
  double divergence_with(const Replacements& replacements, std::optional<int64_t> first_layer);

 private:
  /// Calls `use(token, logits)` for each token of the sample, on several threads.
  template <class Use>
  void for_each_logits(const Use& use);

  const ModelSpec& spec_;
  std::unique_ptr<Backend> backend_;
  Weights weights_;
  std::shared_ptr<Recycler> host_memory_;
  Decoder decoder_;
  ThreadPool pool_;
  std::deque<SequenceCache> caches_;
  std::vector<Run> runs_;
  std::vector<Token> tokens_;
  std::vector<Array>
      residuals_;  ///< Before each layer and after the last, if a pass can start there.
  std::vector<std::optional<Distribution>> expected_;
};

}  // namespace bitlens
