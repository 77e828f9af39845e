#pragma once

// llama.cpp's converter fuses and permutes the rows of q, k and v. Reading undoes that, so that
// every format has the same activations.

#include "checkpoint/checkpoint.h"

namespace bitlens {

/// Cuts each layer's attn_qkv, if it has one, into attn_q, attn_k and attn_v.
void separate_qkv(StoredTensors& tensors);

/// For each row of a permuted q or k, the row of transformers' that it holds. In each head, row
/// j + t · width / 2 moves to 2j + t, which makes RoPE's pairs adjacent.
std::vector<int64_t> permuted_qk_rows(int64_t rows, int64_t head_width);

/// Puts the rows of every attn_q and attn_k back in transformers' order.
void unpermute_qk(const Config& config, StoredTensors& tensors);

}  // namespace bitlens
