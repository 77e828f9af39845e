#pragma once

// Undoes what llama.cpp's converter does to tensors, so that every format has the same activations.

#include "checkpoint/checkpoint.h"

namespace bitlens {

/// Cuts each layer's attn_qkv, if it has one, into attn_q, attn_k and attn_v.
void separate_qkv(StoredTensors& tensors);

/// The converter can reorder each head of q and k so that RoPE's pairs are neighbours: row
/// j + t · width / 2 moves to 2j + t. This is where each of `rows` rows goes.
std::vector<int64_t> neighbouring_places(int64_t rows, int64_t head_width);

/// Moves those rows back.
void restore_rope_order(const Config& config, StoredTensors& tensors);

}  // namespace bitlens
