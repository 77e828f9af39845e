#include "bitlens/compare.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "compare/arrangements.h"
#include "compare/stages.h"
#include "engine/loaded_model.h"
#include "engine/tokens.h"

namespace bitlens {
namespace {

constexpr int64_t kSampleWindow = 128;

std::vector<std::string> describe_modules(const Model& model, const Arrangements& arrangements) {
  std::vector<std::string> lines = {fmt::format("{} layers", model.info().shape.layers)};
  for (const LayerTraits& layer : model.traits().layers)
    lines.push_back(fmt::format("{} heads and {} key heads", layer.heads, layer.kv_heads));
  for (const Module& module : loaded_part(model).modules().all()) {
    const auto [rows, columns] = arrangements.shape_in_reference(module);
    lines.push_back(fmt::format("{} [{}, {}]", module.info.name, rows, columns));
  }
  return lines;
}

void check_same_shapes(const Model& reference, const Model& other) {
  const Arrangements arrangements(loaded_part(reference).spec, loaded_part(other).spec);
  // Both lists end in the head, so neither is just the start of the other.
  const std::vector<std::string> expected = describe_modules(reference, arrangements);
  const std::vector<std::string> found = describe_modules(other, arrangements);
  const auto [first, second] = std::ranges::mismatch(expected, found);
  if (first != expected.end() && second != found.end())
    fail("these are not checkpoints of one model: the first has {}, and the second {}", *first,
         *second);
}

std::optional<Tokenizer> tokenizer_if_any(const Model& model) {
  try {
    return model.tokenizer();
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// One is enough. Two must agree on what the text's tokens mean.
void check_same_pieces(const Tokenizer& tokenizer, const Model& other,
                       std::span<const Token> tokens) {
  const std::optional<Tokenizer> second = tokenizer_if_any(other);
  check_tokens(tokens, other.info().shape.vocabulary);
  for (const Token token : tokens) {
    if (second && second->piece(token) != tokenizer.piece(token))
      fail("these are not checkpoints of one model: their tokenizers differ on token {}", token);
  }
}

/// Short windows, evenly spread over the text.
std::vector<Window> take_sample(const ScoredText& text, int64_t size, int64_t longest) {
  const int64_t length = std::min({kSampleWindow, size, longest});
  const std::vector<Window> all = cut_windows(text.tokens, text.bos, length);
  const int64_t count = std::min<int64_t>(std::ssize(all), divide_up(size, length));
  std::vector<Window> sample;
  sample.reserve(count);
  for (int64_t index = 0; index < count; ++index)
    sample.push_back(all[index * std::ssize(all) / count]);
  return sample;
}

}  // namespace

Comparison compare(const ComparedModel& reference, const ComparedModel& other,
                   std::string_view text, const CompareOptions& options) {
  if (options.sample < 2) fail("expected a sample of 2 tokens or more, found {}", options.sample);
  const auto stage = [&](std::string_view name) -> StageProgress {
    return [&options, name](int64_t done, int64_t total) {
      if (options.on_progress) options.on_progress(name, done, total);
    };
  };
  Comparison result;
  std::vector<Window> sample;
  {  // Both models are gone before the probe loads its own.
    const Model first = Model::load(reference.path, reference.options);
    const Model second = Model::load(other.path, other.options);
    check_same_shapes(first, second);
    result.reference_bytes = first.info().weight_bytes;
    result.other_bytes = second.info().weight_bytes;
    const bool borrows = !tokenizer_if_any(first) && tokenizer_if_any(second);
    const Tokenizer& tokenizer = (borrows ? second : first).tokenizer();
    const ScoredText scored(tokenizer, text);
    check_same_pieces(tokenizer, second, scored.tokens);

    const int64_t length =
        window_length(options.window, std::min(first.info().context, second.info().context));
    compare_outputs(first, second, tokenizer, cut_windows(scored.tokens, scored.bos, length),
                    stage("windows"), result);
    sample = take_sample(scored, options.sample, length);
    compare_activations(first, second, sample, stage("samples"), result);
  }
  for (const Window& window : sample) result.sample_tokens += std::ssize(window);
  if (options.probes_tensors)
    probe_tensors(reference, other, sample, options.budget, stage("tensors"), result);
  return result;
}

}  // namespace bitlens
