#pragma once

#include <cstdint>

namespace bitlens {

/// Throws if a buffer of activations is larger than the machine's memory. Pages are granted lazily,
/// so the system would otherwise kill the process as it filled them.
void check_room_for_activations(uint64_t bytes);

}  // namespace bitlens
