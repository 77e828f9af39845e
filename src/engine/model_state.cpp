#include "engine/model_state.h"

#include <bit>

#include "base/error.h"

namespace bitlens {
namespace {

bool all_finite(std::span<const float> values) {
  constexpr uint32_t kExponent = 0x7f800000;
  uint32_t found = 0;  // No early exit, so that the loop is vectorized.
  for (const float value : values) {
    found |= (std::bit_cast<uint32_t>(value) & kExponent) == kExponent ? 1 : 0;
  }
  return found == 0;
}

}  // namespace

void Model::State::check_cache_room(uint64_t bytes, int64_t tokens) const {
  if (bytes <= room_for_caches) return;
  fail("the cache for {} tokens takes {} MB, and the weights leave {} MB", tokens,
       bytes / 1'000'000, room_for_caches / 1'000'000);
}

void Model::State::check_logits(std::span<const float> logits, int64_t position,
                                bool has_hooks) const {
  if (all_finite(logits)) return;
  const bool uses_f16 = info.dtype == DType::f16 || info.kv_dtype == DType::f16;
  fail("{}: expected finite logits at position {}, found NaN or infinity; {}{}", path.string(),
       position, has_hooks ? "a hook may have caused them, or " : "",
       uses_f16 ? "a weight is corrupt, or the model needs a dtype and KV dtype wider than f16"
                : "a weight may be corrupt");
}

}  // namespace bitlens
