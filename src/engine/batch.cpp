#include "bitlens/batch.h"

#include <algorithm>
#include <deque>
#include <set>

#include "base/error.h"
#include "base/scoped_flag.h"
#include "engine/batch_input.h"
#include "engine/model_state.h"
#include "engine/tokens.h"
#include "model/decoder.h"
#include "model/rotations.h"

namespace bitlens {

struct Batch::State {
  /// A sequence from its start. Tokens are missing where only a residual was given.
  struct Row {
    std::vector<Token> tokens;
    std::vector<uint8_t> mask;

    int64_t real_tokens() const { return std::ssize(mask) - std::ranges::count(mask, 0); }
  };

  State(Model owner, const BatchOptions& options)
      : model(std::move(owner)),
        shared(*model.state_),
        capacity(options.capacity > 0 ? std::min(options.capacity, shared.info.context)
                                      : shared.info.context),
        decoder(shared.spec, *shared.weights, *shared.backend, *shared.host_memory,
                shared.info.dtype, options.hooks, adjustments_of(options)) {}

  PassAdjustments adjustments_of(const BatchOptions& options) {
    const std::lock_guard lock(shared.backend_mutex);
    return load_adjustments(options.adjustments, shared.modules(), *shared.backend);
  }

  void check_idle() const {
    if (is_running) fail("a batch cannot be changed from inside its own hook");
  }

  int64_t length() const { return rows.empty() ? 0 : std::ssize(rows[0].mask); }

  /// Each sequence of `input`, after the fed one that it continues.
  std::vector<Row> extended_rows(const BatchInput& input, int64_t most) const {
    check_idle();
    const int64_t added = check_batch_input(input, shared.spec);
    check_tokens(input.tokens, shared.spec.vocabulary());
    if (length() + added > most)
      fail("{} tokens do not fit the context of {}", length() + added, most);
    if (!rows.empty() && input.sequences % std::ssize(rows) != 0)
      fail("{} sequences cannot continue the {} that were fed", input.sequences, rows.size());

    std::vector<Row> extended(input.sequences);
    for (int64_t index = 0; index < input.sequences; ++index) {
      Row& row = extended[index];
      if (!rows.empty()) row = rows[index % rows.size()];
      for (int64_t at = index * added; at < (index + 1) * added; ++at) {
        if (!input.tokens.empty()) row.tokens.push_back(input.tokens[at]);
        row.mask.push_back(input.mask.empty() || input.mask[at] != 0 ? 1 : 0);
      }
    }
    return extended;
  }

  bool is_long(const Row& row) const {
    return row.real_tokens() > longest_short_sequence(shared.spec).value_or(row.real_tokens());
  }

  SequenceCache* add_cache(std::deque<SequenceCache>& to, int64_t tokens, bool is_for_one_step) {
    const SequenceCache::Sizes sizes{shared.info.kv_dtype, tokens, tokens,
                                     decoder.options().ungroup_queries, is_for_one_step};
    return &to.emplace_back(shared.spec, *shared.backend, sizes);
  }

  /// Caches for rows that start afresh and are not kept. Rows share them where they can.
  std::vector<SequenceCache*> passing_caches(const std::vector<Row>& extended,
                                             std::deque<SequenceCache>& owner) {
    std::vector<SequenceCache*> chosen;
    SequenceCache* by_is_long[2] = {};
    for (const Row& row : extended) {
      SequenceCache*& cache = by_is_long[is_long(row) ? 1 : 0];
      if (cache == nullptr || shared.spec.shares_keys())
        cache = add_cache(owner, std::ssize(row.mask), true);
      cache->resume(0, is_long(row));
      chosen.push_back(cache);
    }
    return chosen;
  }

  /// The fed sequence's cache for each row, and whether they can all go on from where they are.
  std::pair<std::vector<SequenceCache*>, bool> kept_caches(const std::vector<Row>& extended,
                                                           size_t fed) {
    std::vector<SequenceCache*> chosen;
    bool can_go_on = true;
    for (size_t index = 0; index < extended.size(); ++index) {
      chosen.push_back(&caches[index % fed]);
      can_go_on &= chosen.back()->resume(length(), is_long(extended[index])) == length();
    }
    return {chosen, can_go_on};
  }

  /// Every cache is alike, and rows may share one.
  void check_room(const std::vector<SequenceCache*>& row_caches, int64_t end) const {
    const int64_t count = std::ssize(std::set(row_caches.begin(), row_caches.end()));
    shared.check_cache_room(count * row_caches[0]->filled_bytes(end), count * end);
  }

  /// Runs `extended` from `first_position` on, for the outputs of what `input` added.
  Array step(const BatchInput& input, const std::vector<Row>& extended,
             const std::vector<SequenceCache*>& row_caches, int64_t first_position) {
    const int64_t end = std::ssize(extended[0].mask);
    check_room(row_caches, end);
    const int64_t outputs = input.output == Output::last_logits ? 1 : end - length();
    Step work{.residual = input.residual,
              .first_layer = input.first_layer,
              .stop_layer = input.stop_layer,
              .has_sequence_axis = true};
    std::vector<Token> tokens;
    for (size_t index = 0; index < extended.size(); ++index) {
      const Row& row = extended[index];
      Run& run = work.runs.emplace_back(
          Run{row_caches[index], first_position, end - first_position, outputs});
      if (row.real_tokens() < end) run.mask = row.mask;
      if (!input.tokens.empty())
        tokens.insert(tokens.end(), row.tokens.begin() + first_position, row.tokens.end());
    }
    work.tokens = tokens;

    const ScopedFlag running(is_running);
    decoder.step(work);
    return collect(input, outputs, end);
  }

  Array collect(const BatchInput& input, int64_t outputs, int64_t end) {
    if (input.output == Output::nothing) {
      if (!input.stop_layer) decoder.offer_final_norm();
      return {};
    }
    const int64_t count = input.sequences * outputs;
    Array result = input.output == Output::residual ? decoder.residual() : decoder.logits(0, count);
    const int64_t width = result.shape.back();
    result.shape = {input.sequences, outputs, width};
    for (int64_t row = 0; row < count && input.output != Output::residual; ++row) {
      shared.check_logits(result.values.subspan(row * width, width), end - outputs + row % outputs,
                          !decoder.hooks().empty());
    }
    return result;
  }

  Model model;
  Model::State& shared;
  int64_t capacity;
  Decoder decoder;
  std::vector<Row> rows;  ///< What was fed. Empty at a length of 0.
  std::deque<SequenceCache> caches;
  bool is_running = false;
};

Batch::Batch(Model model, const BatchOptions& options)
    : state_(std::make_unique<State>(std::move(model), options)) {}
Batch::Batch(Batch&&) noexcept = default;
Batch& Batch::operator=(Batch&&) noexcept = default;
Batch::~Batch() = default;

Array Batch::run(const BatchInput& input) {
  State& state = *state_;
  const std::lock_guard lock(state.shared.backend_mutex);
  if (state.rows.empty()) {
    const std::vector<State::Row> extended = state.extended_rows(input, state.shared.info.context);
    std::deque<SequenceCache> caches;
    return state.step(input, extended, state.passing_caches(extended, caches), 0);
  }
  const std::vector<State::Row> extended = state.extended_rows(input, state.capacity);
  if (!traits_of(state.shared.spec).can_branch)
    fail("the sequences of a {} model cannot branch", state.shared.spec.family);
  const auto [caches, can_go_on] = state.kept_caches(extended, state.rows.size());
  if (!can_go_on)
    fail("these tokens cannot branch off: at their length, RoPE has other frequencies");
  return state.step(input, extended, caches, length());
}

Array Batch::feed(const BatchInput& input) {
  State& state = *state_;
  const std::lock_guard lock(state.shared.backend_mutex);
  if (!input.residual.empty() || input.stop_layer)
    fail("only tokens that pass through every layer can be kept");
  std::vector<State::Row> extended = state.extended_rows(input, state.capacity);
  if (!state.rows.empty() && extended.size() != state.rows.size())
    fail("{} sequences cannot continue the {} that were fed", extended.size(), state.rows.size());
  while (state.caches.size() < extended.size())
    state.add_cache(state.caches, state.capacity, false);
  const auto [caches, can_go_on] = state.kept_caches(extended, extended.size());
  Array result = state.step(input, extended, caches, can_go_on ? length() : 0);
  state.rows = std::move(extended);
  return result;
}

void Batch::truncate(int64_t length) {
  state_->check_idle();
  if (length < 0 || length > state_->length())
    fail("cannot cut sequences of {} tokens to {}", state_->length(), length);
  if (length == 0) state_->rows.clear();
  for (State::Row& row : state_->rows) {
    row.tokens.resize(length);
    row.mask.resize(length);
  }
}

int64_t Batch::length() const { return state_->length(); }

void Batch::add_hook(std::string_view name, Hook hook, Access access) {
  state_->check_idle();
  const Site site = state_->shared.sites().find(name, state_->decoder.options());
  state_->decoder.hooks().add(site, name, std::move(hook), access);
}

void Batch::clear_hooks() {
  state_->check_idle();
  state_->decoder.hooks().clear();
}

}  // namespace bitlens
