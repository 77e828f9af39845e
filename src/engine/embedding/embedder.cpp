#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/scoped_flag.h"
#include "bitlens/embed.h"
#include "engine/driver.h"
#include "engine/embedding/embedding_settings.h"
#include "engine/tokens.h"
#include "families/registry.h"
#include "recipes/recipes.h"
#include "tokenizer/stages/bert_stages.h"

namespace bitlens {
namespace {

/// A text, or a pair of them, as the model takes it.
struct TokenizedText {
  std::vector<Token> tokens;
  std::optional<int64_t> second_text;
  bool was_cut = false;
};

struct HeadlessModel {
  HeadlessModel(const std::string& path, std::unique_ptr<const ModelSpec> described,
                const StoredWeights& stored, const LoadOptions& options)
      : spec(std::move(described)), loaded(path, *spec, stored, options) {}

  std::unique_ptr<const ModelSpec> spec;
  LoadedModel loaded;
};

/// Writes one row from `[tokens, width]` states.
void pool_states(std::span<const float> states, const EmbeddingSettings& settings,
                 std::span<float> row) {
  const size_t width = row.size();
  if (settings.pooling == Pooling::first) states = states.first(width);
  if (settings.pooling == Pooling::last) states = states.last(width);
  std::vector<double> pooled(states.begin(), states.begin() + std::ssize(row));
  for (size_t start = width; start < states.size(); start += width) {
    for (size_t i = 0; i < width; ++i) {
      const double value = states[start + i];
      const bool keeps_larger = settings.pooling == Pooling::max && !std::isnan(value);
      pooled[i] = keeps_larger ? std::max(pooled[i], value) : pooled[i] + value;
    }
  }
  double squares = 0;
  for (double& value : pooled) {
    if (settings.pooling == Pooling::mean)
      value *= static_cast<double>(width) / static_cast<double>(states.size());
    squares += value * value;
  }
  if (!std::isfinite(squares))
    fail("expected a finite result, found NaN or infinity; a weight or a hook may be at fault");
  const double length = settings.normalizes ? std::max(std::sqrt(squares), 1e-12) : 1;
  const bool squashes = settings.labels > 0 && settings.squashes_scores;
  for (size_t i = 0; i < width; ++i)
    row[i] = static_cast<float>(squashes ? 1 / (1 + std::exp(-pooled[i])) : pooled[i] / length);
}

}  // namespace

struct Embedder::State {
  /// `owner` keeps `loaded` alive.
  State(const Checkpoint& checkpoint, std::shared_ptr<void> owner, LoadedModel& loaded,
        Tokenizer vocabulary)
      : model_owner(std::move(owner)),
        model(loaded),
        settings(read_embedding_settings(checkpoint, model.spec)),
        tokenizer(std::move(vocabulary)),
        driver(model) {
    // An empty text shows what the tokenizer adds, and a letter where.
    const std::vector<Token> added = tokenizer.encode("");
    const auto split = std::ranges::mismatch(added, tokenizer.encode("a")).in1;
    opening.assign(added.begin(), split);
    closing.assign(split, added.end());
  }

  std::vector<Token> encode(std::string_view text) const {
    return tokenizer.encode(settings.lowers ? lowercase_normalizer()(text) : std::string(text),
                            {.add_special = false});
  }

  /// A second text makes it a pair. If that is too long, the longer text is cut first.
  TokenizedText tokenize(std::string_view first, const std::string* second) const {
    std::vector<Token> left = encode(first);
    std::vector<Token> right = encode(second != nullptr ? *second : "");
    const int64_t separators = second != nullptr ? model.spec.encoder.value().pair_separators : 0;
    const int64_t room =
        settings.most_tokens - std::ssize(opening) - (1 + separators) * std::ssize(closing);
    if (room < 1) fail("a context of {} tokens leaves no room for a text", settings.most_tokens);
    TokenizedText text{opening, {}, std::ssize(left) + std::ssize(right) > room};
    if (text.was_cut) {
      std::vector<Token>& shorter = left.size() <= right.size() ? left : right;
      std::vector<Token>& longer = &shorter == &left ? right : left;
      shorter.resize(std::min<int64_t>(std::ssize(shorter), room / 2));
      longer.resize(room - std::ssize(shorter));
    }
    const auto append = [&](const std::vector<Token>& more) {
      text.tokens.insert(text.tokens.end(), more.begin(), more.end());
    };
    append(left);
    for (int64_t count = 0; count < separators; ++count) append(closing);
    if (separators == 1) text.second_text = std::ssize(text.tokens);
    append(right);
    append(closing);
    if (text.tokens.empty()) fail("a text has no tokens");
    check_tokens(text.tokens, model.spec.vocabulary());
    return text;
  }

  /// `[texts, width]`. Texts are packed into steps with no padding.
  Array run(std::span<const TokenizedText> texts, int64_t width) {
    if (const int64_t cut = std::ranges::count(texts, true, &TokenizedText::was_cut); cut > 0)
      log(LogLevel::warning, "{} of {} texts are cut to {} tokens", cut, texts.size(),
          settings.most_tokens);
    const auto values = std::make_shared<std::vector<float>>(texts.size() * width);
    const std::lock_guard lock(model.backend_mutex);
    check_idle();
    const ScopedFlag running(is_running);
    const bool wants_only_last = settings.pooling == Pooling::last && !driver.has_hooks();
    for (size_t next = 0; next < texts.size();) {
      std::vector<Driver::Row> rows;
      int64_t room = driver.has_hooks() ? 0 : model.info.batch_size;
      for (const TokenizedText& text : texts.subspan(next)) {
        room -= std::ssize(text.tokens);
        if (room < 0 && !rows.empty()) break;
        rows.push_back({.length = std::ssize(text.tokens),
                        .tokens = text.tokens,
                        .second_text = text.second_text});
      }
      driver.run_whole({.rows = rows, .wants_only_last = wants_only_last});
      const Array states = driver.final_states();
      std::span<const float> rest = states.values;
      for (const Driver::Row& row : rows) {
        const int64_t count = (wants_only_last ? 1 : row.length) * width;
        pool_states(rest.first(count), settings, std::span(*values).subspan(next++ * width, width));
        rest = rest.subspan(count);
      }
    }
    return {{std::ssize(texts), width}, *values, values};
  }

  void check_idle() const {
    if (is_running) fail("an embedder cannot be used from inside its own hook");
  }

  std::shared_ptr<void> model_owner;
  LoadedModel& model;
  EmbeddingSettings settings;
  Tokenizer tokenizer;
  Driver driver;
  std::vector<Token> opening;
  std::vector<Token> closing;
  bool is_running = false;
};

Embedder::Embedder(std::shared_ptr<State> state) : state_(std::move(state)) {}

Embedder Embedder::load(const std::filesystem::path& model, const LoadOptions& options) {
  const Checkpoint checkpoint = open_checkpoint(model);
  auto spec = std::make_unique<ModelSpec>(describe_model(checkpoint));
  spec->head.reset();  // No logits are made, and many such checkpoints leave it out.
  spec->ignored_prefixes.emplace_back("output.weight");
  StoredWeights stored = bind_weights(*spec, checkpoint);
  LoadOptions settled = options;
  settled.dtype = options.dtype.value_or(inferred_dtype(*spec, stored));
  if (!settled.kv_dtype && options.kv_quantization == KvQuantization::none)
    settled.kv_dtype = settled.dtype;
  if (!options.quantize.empty())
    with_context(checkpoint.path, [&] { Recipe(options.quantize).apply(*spec, stored); });
  Tokenizer tokenizer = Tokenizer::load(checkpoint.path);
  const auto own =
      std::make_shared<HeadlessModel>(checkpoint.path, std::move(spec), stored, settled);
  auto state = std::make_shared<State>(checkpoint, own, own->loaded, std::move(tokenizer));
  if (options.context > 0) state->settings.most_tokens = options.context;
  if (options.device != "cpu") state->model.backend_mutex.forbid_in_children(state);
  return Embedder(std::move(state));
}

Embedder::Embedder(const Model& model)
    : state_(std::make_shared<State>(open_checkpoint(model.path()), std::make_shared<Model>(model),
                                     loaded_part(model), model.tokenizer())) {
  state_->settings.most_tokens = std::min(state_->settings.most_tokens, model.info().context);
}

const ModelInfo& Embedder::info() const { return state_->model.info; }
const EmbeddingSettings& Embedder::settings() const { return state_->settings; }
const Tokenizer& Embedder::tokenizer() const { return state_->tokenizer; }

Array Embedder::embed(std::span<const std::string> texts, std::string_view prompt) const {
  if (settings().labels > 0)
    fail("{}: a cross-encoder makes no embeddings; give it a query to score", state_->model.path);
  const auto named = settings().prompts.find(prompt);
  if (!prompt.empty() && named == settings().prompts.end()) {
    std::vector<std::string_view> names;
    for (const auto& entry : settings().prompts) names.push_back(entry.first);
    fail("the model has no prompt named \"{}\"; it has [{}]", prompt, fmt::join(names, ", "));
  }
  const std::string& start = prompt.empty() ? settings().default_prompt : named->second;
  std::vector<TokenizedText> all;
  all.reserve(texts.size());
  for (const std::string& text : texts) all.push_back(state_->tokenize(start + text, nullptr));
  return state_->run(all, info().shape.width);
}

Array Embedder::score(const std::string& query, std::span<const std::string> documents) const {
  if (settings().labels == 0)
    fail("{}: only a cross-encoder scores pairs, and this model has no classifier",
         state_->model.path);
  std::vector<TokenizedText> all;
  all.reserve(documents.size());
  for (const std::string& document : documents) all.push_back(state_->tokenize(query, &document));
  return state_->run(all, settings().labels);
}

std::vector<std::string> Embedder::hook_names() const {
  std::vector<std::string> names = state_->model.sites().names({});
  std::erase(names, kUnembedPoint.name);
  return names;
}

void Embedder::add_hook(std::string_view name, Hook hook, Access access) {
  const std::lock_guard lock(state_->model.backend_mutex);
  state_->check_idle();
  if (name == kUnembedPoint.name) fail("an embedder makes no logits, and so has no {}", name);
  state_->driver.add_hook(name, std::move(hook), access);
}

void Embedder::clear_hooks() {
  const std::lock_guard lock(state_->model.backend_mutex);
  state_->check_idle();
  state_->driver.clear_hooks();
}

void Embedder::set_interrupt_check(std::function<void()> check) {
  const std::lock_guard lock(state_->model.backend_mutex);
  state_->check_idle();
  state_->driver.set_interrupt_check(std::move(check));
}

}  // namespace bitlens
