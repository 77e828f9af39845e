#include "bitlens/model.h"

#include "base/error.h"
#include "base/log.h"
#include "engine/model_state.h"
#include "families/registry.h"
#include "recipes/recipes.h"

namespace bitlens {
namespace {

/// A head only guesses, so one that cannot be loaded does not stop its model.
void load_draft_head(LoadedModel& model, const Checkpoint& checkpoint, LoadOptions options) {
  const ModelSpec& spec = *model.spec.draft_head;
  options.context = std::min(options.context, spec.trained_context);
  options.lora.clear();
  try {
    StoredWeights stored = bind_weights(spec, checkpoint);
    if (!options.quantize.empty())
      Recipe(options.quantize.substr(0, options.quantize.find(','))).apply(spec, stored);
    model.draft_head =
        std::make_unique<LoadedModel>(checkpoint.path, spec, stored, options, &model);
  } catch (const Error& error) {
    return log(LogLevel::warning, "the multi-token prediction head is left out: {}", error.what());
  }
  model.info.weight_bytes += model.draft_head->info.weight_bytes;
  model.info.has_draft_head = true;
}

}  // namespace

std::vector<std::string> quantize_recipes() {
  std::vector<std::string> names;
  for (const Preset& preset : presets()) names.emplace_back(preset.name);
  return names;
}

Model::Model(std::shared_ptr<State> state) : state_(std::move(state)) {}

Model Model::load(const std::filesystem::path& model, const LoadOptions& options) {
  return load_beside(nullptr, model, options);
}

Model Model::load_draft(const std::filesystem::path& draft) const {
  const std::lock_guard lock(state_->backend_mutex);
  return load_beside(state_.get(), draft,
                     {.math = info().math,
                      .batch_size = info().batch_size,
                      .kv_quantization = info().kv_quantization});
}

Model Model::load_beside(const LoadedModel* host, const std::filesystem::path& model,
                         const LoadOptions& options) {
  if (options.batch_size < 1)
    fail("expected a batch size of 1 or more, found {}", options.batch_size);
  if (options.image_tokens < 0)
    fail("expected a picture to have 1 token or more, found {}", options.image_tokens);
  const Checkpoint checkpoint = open_checkpoint(model);
  auto spec = std::make_unique<const ModelSpec>(describe_model(checkpoint));
  if (spec->encoder) {
    fail("{}: a {} model writes no text; use `bitlens embed`, or an Embedder", checkpoint.path,
         spec->family);
  }
  StoredWeights stored = bind_weights(*spec, checkpoint);
  LoadOptions settled = options;
  settled.dtype = options.dtype.value_or(inferred_dtype(*spec, stored));
  if (!options.quantize.empty())
    with_context(checkpoint.path, [&] { Recipe(options.quantize).apply(*spec, stored); });

  auto state = std::make_shared<State>(checkpoint.path, std::move(spec), stored, settled,
                                       TextFiles(checkpoint.path), host);
  if (host == nullptr) state->find_tower(checkpoint, settled);
  if (options.draft_head && has_draft_head(state->spec, checkpoint))
    load_draft_head(*state, checkpoint, settled);
  if (options.device != "cpu") state->backend_mutex.forbid_in_children(state);
  return Model(std::move(state));
}

std::string_view kv_type_name(const ModelInfo& info) {
  return info.kv_quantization == KvQuantization::q8_0 ? "q8_0" : to_string(info.kv_dtype);
}

const ModelInfo& Model::info() const { return state_->info; }

std::filesystem::path Model::path() const { return state_->path; }

const Tokenizer& Model::tokenizer() const { return state_->text_files.tokenizer.get(); }

const std::optional<ChatTemplate>& Model::chat_template() const {
  return state_->text_files.chat_template.get();
}

LoadedModel& loaded_part(const Model& model) { return *model.state_; }

std::vector<std::string> Model::hook_names() const { return hook_names({}); }

std::vector<std::string> Model::hook_names(const HookOptions& options) const {
  return state_->sites().names(options);
}

void Model::check_hook_name(std::string_view name, const HookOptions& options) const {
  (name.starts_with(kTowerPrefix) ? state_->tower().sites() : state_->sites()).find(name, options);
}

}  // namespace bitlens
