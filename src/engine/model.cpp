#include "bitlens/model.h"

#include "base/error.h"
#include "base/log.h"
#include "engine/model_state.h"
#include "families/registry.h"
#include "model/sequence_cache.h"
#include "recipes/recipes.h"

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

DType default_kv_dtype(DType dtype, Math math) {
  return dtype == DType::f32 && math == Math::fast ? DType::f16 : dtype;
}

}  // namespace

std::vector<std::string> quantize_recipes() {
  std::vector<std::string> names;
  for (const Preset& preset : presets()) names.emplace_back(preset.name);
  return names;
}

Model::Model(std::shared_ptr<State> state) : state_(std::move(state)) {}

Model Model::load(const std::filesystem::path& model, const LoadOptions& options) {
  if (options.batch_size < 1)
    fail("expected a batch size of 1 or more, found {}", options.batch_size);
  const Checkpoint checkpoint = open_checkpoint(model);
  auto state = std::make_shared<State>();
  state->path = checkpoint.path;
  state->spec = describe_model(checkpoint);
  const ModelSpec& spec = state->spec;
  StoredWeights stored = bind_weights(spec, checkpoint);

  ModelInfo& info = state->info;
  info.shape = shape_of(spec);
  info.math = options.math;
  info.dtype = options.dtype.value_or(inferred_dtype(spec, stored));
  info.kv_dtype = options.kv_dtype.value_or(default_kv_dtype(info.dtype, info.math));
  info.context = choose_context(options.context, spec);
  info.batch_size = options.batch_size;

  state->backend = open_backend({options.device, options.threads, options.math});
  if (options.device != "cpu") state->backend_mutex.forbid_in_children(state);
  with_context(checkpoint.path, [&] {
    if (!options.quantize.empty()) Recipe(options.quantize).apply(spec, stored);
    state->weights = std::make_unique<Weights>(spec, stored, *state->backend);
  });
  info.device = state->backend->name();
  info.threads = state->backend->threads();
  info.weight_bytes = state->weights->bytes();
  const uint64_t memory = state->backend->memory_bytes().value_or(memory_with_swap());
  state->room_for_caches = memory - std::min(memory, info.weight_bytes);
  info.cache_bytes_per_token = SequenceCache::bytes_per_token(spec, *state->backend, info.kv_dtype);
  return Model(std::move(state));
}

const ModelInfo& Model::info() const { return state_->info; }

const Tokenizer& Model::tokenizer() const {
  const std::lock_guard lock(state_->lazy_mutex);
  if (!state_->tokenizer) state_->tokenizer = Tokenizer::load(state_->path);
  return *state_->tokenizer;
}

const std::optional<ChatTemplate>& Model::chat_template() const {
  const std::lock_guard lock(state_->lazy_mutex);
  if (!state_->has_read_chat_template) {
    state_->chat_template = ChatTemplate::load(state_->path);
    state_->has_read_chat_template = true;
  }
  return state_->chat_template;
}

std::vector<std::string> Model::hook_names() const { return hook_names({}); }

std::vector<std::string> Model::hook_names(const HookOptions& options) const {
  return state_->sites().names(options);
}

void Model::check_hook_name(std::string_view name, const HookOptions& options) const {
  state_->sites().find(name, options);
}

}  // namespace bitlens
