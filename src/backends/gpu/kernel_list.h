#pragma once

/// Every portable kernel and its job. A TYPED one is FOR_EACH_DTYPE. CMake reads this list too.
#define BITLENS_GPU_KERNELS(PLAIN, TYPED)    \
  PLAIN(move_words, MoveJob)                 \
  PLAIN(convert_elements, ElementJob)        \
  PLAIN(scale_elements, ElementJob)          \
  PLAIN(activate_elements, ElementJob)       \
  PLAIN(rotate_pairs, RotateJob)             \
  PLAIN(normalize_rows, NormJob)             \
  PLAIN(softmax_rows, ElementJob)            \
  TYPED(decode_rows, DecodeJob)              \
  TYPED(multiply_vectors, VectorJob)         \
  PLAIN(rank_experts, RoutingJob)            \
  PLAIN(weigh_experts, RoutingJob)           \
  PLAIN(assign_slots, MixtureJob)            \
  PLAIN(gather_slots, MixtureJob)            \
  PLAIN(sum_experts, MixtureJob)             \
  PLAIN(convolve_channels, ConvolveJob)      \
  PLAIN(scan_channels, ScanJob)              \
  PLAIN(attend_linearly, LinearAttentionJob) \
  PLAIN(append_to_cache, AppendBatch)        \
  TYPED(attend_tiles, AttentionBatch)        \
  PLAIN(join_splits, AttentionBatch)         \
  PLAIN(score_keys, AttentionJob)            \
  PLAIN(mix_values, AttentionJob)

/// The kernels of cuda/kernels, for a device that has_native_kernels(). Each has its job, its
/// block's threads, and the blocks that a multiprocessor should hold at once, which bounds its
/// registers.
#define BITLENS_NATIVE_KERNELS(NATIVE)                      \
  NATIVE(gemv_4_bits, GemvJob, kGemvThreads, 2)             \
  NATIVE(gemv_8_bits, GemvJob, kGemvThreads, 2)             \
  NATIVE(gemv_any, GemvJob, kGemvThreads, 1)                \
  NATIVE(prepare_tokens, GemvJob, kGemvThreads, 1)          \
  NATIVE(gemv_tokens, GemvJob, kGemvThreads, 1)             \
  NATIVE(attend_f16_64, AttentionBatch, kBlockThreads, 1)   \
  NATIVE(attend_f16_128, AttentionBatch, kBlockThreads, 1)  \
  NATIVE(attend_f16_256, AttentionBatch, kBlockThreads, 1)  \
  NATIVE(attend_bf16_64, AttentionBatch, kBlockThreads, 1)  \
  NATIVE(attend_bf16_128, AttentionBatch, kBlockThreads, 1) \
  NATIVE(attend_bf16_256, AttentionBatch, kBlockThreads, 1)
