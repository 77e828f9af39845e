#include "bitlens/batch.h"

#include <algorithm>

#include "base/error.h"
#include "base/scoped_flag.h"
#include "engine/adapters/adapters.h"
#include "engine/batch_input.h"
#include "engine/driver.h"
#include "engine/tokens.h"

namespace bitlens {

struct Batch::State {
  /// A sequence from its start. Tokens are missing where only a residual was given.
  struct Row {
    std::vector<Token> tokens;
    std::vector<uint8_t> mask;
    SeenTiles tiles;
  };

  State(Model owner, const BatchOptions& options)
      : model(std::move(owner)),
        shared(loaded_part(model)),
        capacity(options.capacity > 0 ? std::min(options.capacity, shared.info.context)
                                      : shared.info.context),
        driver(shared, {options.hooks, adjustments_of(options), capacity}) {
    driver.adapter = resident_part(options.adapter, model);
  }

  ResidentAdjustments adjustments_of(const BatchOptions& options) {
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
    const int64_t added = check_batch_input(input, shared.spec, shared.inventory());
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
      if (!input.tiles.empty())
        adopt_tiles(shared, input.tiles[index], length(), length() + added, row.tiles);
    }
    return extended;
  }

  /// Runs `extended`, for the outputs of what `input` added. Rows continue the first `fed` of
  /// `sequences` in turn; with none, nothing is kept.
  Array step(const BatchInput& input, std::vector<Row>& extended, size_t fed, bool is_branching) {
    const int64_t end = std::ssize(extended[0].mask);
    std::vector<Driver::Row> whole;
    whole.reserve(extended.size());
    for (Row& row : extended) {
      whole.push_back({end, input.tokens.empty() ? std::span<const Token>() : row.tokens, row.mask,
                       fed > 0 ? sequences[whole.size() % fed].get() : nullptr, &row.tiles});
    }
    const bool wants_only_last = input.output == Output::last_logits;
    const ScopedFlag running(is_running);
    driver.run_whole({whole,
                      length(),
                      is_branching,
                      wants_only_last,
                      input.residual,
                      {input.first_layer, input.stop_layer}});
    if (input.output == Output::nothing) {
      if (!input.stop_layer) driver.run_final_norm_hooks();
      return {};
    }
    const int64_t outputs = wants_only_last ? 1 : end - length();
    Array result = input.output == Output::residual ? driver.residual()
                                                    : driver.logits(0, input.sequences * outputs);
    result.shape = {input.sequences, outputs, result.shape.back()};
    return result;
  }

  Model model;
  LoadedModel& shared;
  int64_t capacity;
  Driver driver;
  std::vector<Row> rows;  ///< What was fed. Empty at a length of 0.
  std::vector<std::unique_ptr<Sequence>> sequences;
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
  std::vector<State::Row> extended =
      state.extended_rows(input, state.rows.empty() ? state.shared.info.context : state.capacity);
  if (state.rows.empty()) return state.step(input, extended, 0, false);
  if (!state.model.traits().can_branch)
    fail("the sequences of a {} model cannot branch", state.shared.spec.family);
  return state.step(input, extended, state.rows.size(), true);
}

Array Batch::feed(const BatchInput& input) {
  State& state = *state_;
  const std::lock_guard lock(state.shared.backend_mutex);
  if (!input.residual.empty() || input.stop_layer)
    fail("only tokens that pass through every layer can be kept");
  std::vector<State::Row> extended = state.extended_rows(input, state.capacity);
  if (!state.rows.empty() && extended.size() != state.rows.size())
    fail("{} sequences cannot continue the {} that were fed", extended.size(), state.rows.size());
  while (state.sequences.size() < extended.size()) state.sequences.push_back(state.driver.start());
  Array result = state.step(input, extended, extended.size(), false);
  state.rows = std::move(extended);
  return result;
}

void Batch::truncate(int64_t length) {
  state_->check_idle();
  if (length < 0 || length > state_->length())
    fail("cannot cut sequences of {} tokens to {}", state_->length(), length);
  std::vector<State::Row> rows = length > 0 ? state_->rows : std::vector<State::Row>();
  for (State::Row& row : rows) {
    cut_tiles(row.tiles, length);
    row.tokens.resize(length);
    row.mask.resize(length);
  }
  state_->rows = std::move(rows);
}

int64_t Batch::length() const { return state_->length(); }

void Batch::add_hook(std::string_view name, Hook hook, Access access) {
  state_->check_idle();
  state_->driver.add_hook(name, std::move(hook), access);
}

void Batch::clear_hooks() {
  state_->check_idle();
  state_->driver.clear_hooks();
}

void Batch::set_interrupt_check(std::function<void()> check) {
  state_->check_idle();
  state_->driver.set_interrupt_check(std::move(check));
}

}  // namespace bitlens
