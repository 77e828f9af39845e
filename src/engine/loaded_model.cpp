#include "engine/loaded_model.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/log.h"
#include "base/os/system.h"
#include "engine/adapters/adapters.h"
#include "forward/state/sequence_cache.h"

namespace bitlens {
namespace {

int64_t choose_context(int64_t requested, const ModelSpec& spec) {
  constexpr int64_t kMaxContext = 1 << 24;  // Beyond this, f32 cannot tell positions apart.
  if (requested < 0 || requested > kMaxContext) {
    fail("expected a context of 1 to {} tokens, found {}", kMaxContext, requested);
  }
  if (requested > spec.trained_context) {
    if (spec.positions) {
      fail("a context of {} is beyond the {} positions that the model has", requested,
           spec.trained_context);
    }
    log(LogLevel::warning, "a context of {} is beyond the {} tokens that the model was trained for",
        requested, spec.trained_context);
  }
  return requested > 0 ? requested : spec.trained_context;
}

DType choose_kv_dtype(DType dtype, const LoadOptions& options) {
  if (options.kv_quantization == KvQuantization::none) {
    const bool halves = dtype == DType::f32 && options.math == Math::fast;
    return options.kv_dtype.value_or(halves ? DType::f16 : dtype);
  }
  if (options.kv_dtype)
    fail("expected one type of KV cache, found both {} and q8_0", to_string(*options.kv_dtype));
  if (options.device != "cpu")
    fail("a q8_0 KV cache runs only on the CPU; on {}, use f32, bf16 or f16", options.device);
  return DType::f32;
}

ModelInfo resolve_options(const ModelSpec& spec, const LoadOptions& options) {
  const DType dtype = options.dtype.value_or(DType::f32);
  return {.shape = shape_of(spec),
          .dtype = dtype,
          .kv_dtype = choose_kv_dtype(dtype, options),
          .math = options.math,
          .context = choose_context(options.context, spec),
          .batch_size = options.batch_size,
          .kv_quantization = options.kv_quantization};
}

Weights::Borrowed borrowed_matrices(const ModelSpec& spec, const LoadedModel* host) {
  if (!spec.state_input || host == nullptr) return {};
  Weights::Borrowed borrowed = {{&spec.embedding, &host->weights.matrix(host->spec.embedding)}};
  if (spec.head && host->spec.head) borrowed[&*spec.head] = &host->weights.matrix(*host->spec.head);
  return borrowed;
}

bool all_finite(std::span<const float> values) {
  constexpr uint32_t kExponent = 0x7f800000;
  constexpr size_t kBlock = 64;  // A loop of fixed length with no early exit is vectorized at -O2.
  const auto is_special = [](float value) {
    return (std::bit_cast<uint32_t>(value) & kExponent) == kExponent;
  };
  uint32_t found = 0;
  for (; values.size() >= kBlock; values = values.subspan(kBlock)) {
    for (size_t i = 0; i < kBlock; ++i) found |= is_special(values[i]) ? 1 : 0;
  }
  return found == 0 && std::ranges::none_of(values, is_special);
}

}  // namespace

LoadedModel::LoadedModel(std::string source, const ModelSpec& described,
                         const StoredWeights& stored, const LoadOptions& options,
                         const LoadedModel* host)
    : path(std::move(source)),
      spec(described),
      info(resolve_options(spec, options)),
      backend(host != nullptr ? host->backend
                              : open_backend({options.device, options.threads, options.math})),
      weights(with_context(path,
                           [&] {
                             return Weights(take_inventory(spec), stored, *backend,
                                            borrowed_matrices(spec, host));
                           })),
      host_memory(std::make_shared<Recycler>(physical_memory() / 16)),
      shared_mutex(host != nullptr ? host->shared_mutex : std::make_shared<LongMutex>()) {
  info.device = backend->name();
  info.threads = backend->host_threads().size();
  info.weight_bytes = weights.bytes();
  info.cache_bytes_per_token = SequenceCache::bytes_per_token(
      inventory(), *backend, info.kv_dtype, info.kv_quantization != KvQuantization::none);
  info.can_rewind =
      SequenceCache::forgets_nothing(inventory(), {info.kv_dtype, info.context, info.batch_size});
  const uint64_t memory = backend->memory_bytes().value_or(memory_with_swap());
  room_for_caches_ = memory - std::min(memory, info.weight_bytes);
  if (!options.lora.empty()) adapter = make_resident(*this, read_adapter(*this, options.lora));
}

void LoadedModel::find_tower(const Checkpoint& checkpoint, const LoadOptions& options) {
  try {
    tower_ = std::make_unique<LoadedTower>(checkpoint, spec, options);
  } catch (const Error& error) {
    if (!options.mmproj.empty()) throw;
    why_no_tower_ = error.what();
    return;
  }
  info.can_see = true;
  info.can_rewind =
      SequenceCache::forgets_nothing(inventory(), {info.kv_dtype, info.context, longest_step()});
}

LoadedTower& LoadedModel::tower() const {
  if (!tower_) fail("{}", why_no_tower_);
  return *tower_;
}

int64_t LoadedModel::longest_step() const {
  const bool runs_tiles_whole = tower_ && spec.sees_tiles_both_ways;
  return std::max(info.batch_size, runs_tiles_whole ? tower_->spec().most_tile_tokens : 0);
}

void LoadedModel::check_cache_room(uint64_t bytes, int64_t tokens) const {
  if (bytes <= room_for_caches_) return;
  fail("the cache for {} tokens takes {} MB, and the weights leave {} MB", tokens,
       bytes / 1'000'000, room_for_caches_ / 1'000'000);
}

void LoadedModel::check_logits(std::span<const float> logits, int64_t position,
                               bool has_hooks) const {
  if (all_finite(logits)) return;
  const bool uses_f16 = info.dtype == DType::f16 || info.kv_dtype == DType::f16 ||
                        info.kv_quantization != KvQuantization::none;
  fail("{}: expected finite logits at position {}, found NaN or infinity; {}{}", path, position,
       has_hooks ? "a hook may have caused them, or " : "",
       uses_f16 ? "a weight is corrupt, or the model needs a dtype and KV dtype wider than f16"
                : "a weight may be corrupt");
}

}  // namespace bitlens
