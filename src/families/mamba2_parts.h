#pragma once

// Mamba-2's parts, as Nemotron-H and Granite's hybrid name them.

#include "families/gguf/traits.h"
#include "families/parts.h"
#include "forward/blocks/mamba2.h"

namespace bitlens {

/// The block in `module`, from settings under Granite's names: `mamba_n_heads`, `mamba_d_head`,
/// `mamba_n_groups`, `mamba_d_state`, `mamba_d_conv`, `mamba_conv_bias` and `mamba_proj_bias`.
Mamba2Block mamba2_block(const LayerParts& parts, std::string_view module);

/// `keys`, and those of Mamba-2's sizes.
std::vector<GgufKey> with_mamba2_keys(std::vector<GgufKey> keys);

}  // namespace bitlens
