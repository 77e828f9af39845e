#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/kernels/row_access.h"

namespace bitlens::cpu::BITLENS_ISA {

void finish(const Epilogue& epilogue) {
  const Epilogue job = epilogue;  // A local copy cannot alias the output.
  Row output = job.output;
  for (int64_t token = 0; token < job.tokens; ++token, output.data += job.output_stride_bytes) {
    // Each token's piece is in another page, where no hardware prefetcher looks.
    constexpr int64_t kTokensAhead = 6;
    for (int64_t line = 0; line < kPanelRows * size_of(output.dtype); line += 64) {
      __builtin_prefetch(output.data + kTokensAhead * job.output_stride_bytes + line);
    }
    for (int64_t i = 0; i < output.size; i += kLanes) {
      const auto product = [&](int plane) {
        const auto sums = load<Floats>(job.sums[plane] + token * kPanelRows + i);
        return job.bias[plane] != nullptr ? sums + read(job.bias[plane], output.size, i) : sums;
      };
      Floats values = product(0);
      if (job.finish == Finish::accumulate) {
        values = read(output, i) + round_to(job.dtype, values);
      } else if (job.finish == Finish::activate) {
        values = apply(job.nonlinearity, round_to(job.dtype, values));
        if (job.sums[1] != nullptr)
          values *= gated_factor(job.nonlinearity, round_to(job.dtype, product(1)));
      }
      write(output, i, values);
    }
  }
}

}  // namespace bitlens::cpu::BITLENS_ISA
