#pragma once

#include "backends/gpu/projector.h"

namespace bitlens::gpu {

NormJob norm_job(const Tensor& input, const Norm& norm, const Tensor* divisors,
                 const Tensor& output);

/// Runs a whole projection of a few tokens, with its norm and its gate or residual, on a device's
/// native kernels.
class Gemv {
 public:
  Gemv(Stream& stream, Projector& projector, Math math)
      : stream_(stream),
        projector_(projector),
        is_on_(math == Math::fast && stream.device().has_native_kernels()) {}

  /// Returns false, having done nothing, if it needs the portable kernels.
  bool project(const Projection& projection);

  /// The same for experts. The planes give only their outputs, whose rows are slots.
  bool project_experts(const Projection& projection, std::span<const Expert> experts,
                       std::span<const Matrix * Expert::*const> roles,
                       const Projector::Choices& choices);

 private:
  Stream& stream_;
  Projector& projector_;
  bool is_on_;
  Temporary prepared_{stream_};
};

}  // namespace bitlens::gpu
