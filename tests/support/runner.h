#pragma once

#include "forward/decoder.h"
#include "forward/runtime/backend_ops.h"

namespace bitlens::testing {

/// One sequence of a spec on a back end of the caller's, below the engine and its checks.
struct Runner {
  Runner(const ModelSpec& described, const Weights& weights, Backend& backend,
         const SequenceCache::Sizes& sizes, const HookOptions& options = {})
      : spec(described),
        cache(weights.inventory(), backend, sizes),
        ops({weights, backend, *host_memory, sizes.dtype, spec.stack.residual_dtype(sizes.dtype)},
            options) {}

  /// Runs a segment, which is given this cache, and returns its outputs' logits, or an
  /// encoder's final states.
  Array run(Segment segment) {
    segment.cache = &cache;
    ops.begin_step({&segment, 1});
    const Value residual = run_decoder(ops, spec);
    ops.end_step();
    const auto finish = spec.encoder ? run_final_states : run_head;
    return ops.fetch(finish(ops, spec, ops.select_outputs(residual, 0, segment.outputs)));
  }

  /// The logits of every token, of which the first is at `first`.
  std::vector<float> feed(std::span<const Token> tokens, int64_t first = 0) {
    const int64_t count = std::ssize(tokens);
    const Array logits = run({.first = first, .tokens = count, .outputs = count, .ids = tokens});
    return {logits.values.begin(), logits.values.end()};
  }

  const ModelSpec& spec;
  std::shared_ptr<Recycler> host_memory = std::make_shared<Recycler>(64 << 20);
  SequenceCache cache;
  BackendOps ops;
};

}  // namespace bitlens::testing
