#pragma once

#include "backends/gpu/stream.h"
#include "backends/operations.h"

namespace bitlens::gpu {

/// Fills KV caches and attends over them, with all the sequences of a step in one launch.
class Attender {
 public:
  Attender(Stream& stream, Math math) : stream_(stream), math_(math) {}

  /// See the functions of Backend with these names. No cache of attend_all() may be latent.
  void append_all(std::span<const Appendage> sequences);
  void attend_all(std::span<const Attention> sequences);
  void score_keys(const Attention& attention, const Tensor& scores);
  void mix_values(const Attention& attention, const Tensor& pattern);

 private:
  /// Where a kernel finds the jobs, or 0 if there is only one.
  template <class Job>
  Address upload(const std::vector<Job>& jobs);

  Kernel kernel_for(const KvStore& cache) const;
  void launch_attention(std::span<const Attention> sequences);

  Stream& stream_;
  Math math_;
  Temporary jobs_{stream_};
  Temporary partials_{stream_};
};

}  // namespace bitlens::gpu
