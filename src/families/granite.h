#pragma once

// What Granite shares with its hybrid.

#include "families/family.h"
#include "families/parts.h"

namespace bitlens {

/// stack_layers(), with Granite's four factors.
ModelSpec stack_granite_layers(const Config& config,
                               const std::function<LayerSpec(LayerParts)>& describe_layer);

Family granite_family();

}  // namespace bitlens
