#include "bitlens/session.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/scoped_flag.h"
#include "base/stopwatch.h"
#include "engine/adapters/adapters.h"
#include "engine/speculation/speculator.h"
#include "engine/tokens.h"

namespace bitlens {

struct Session::State {
  State(Model owner, const HookOptions& options)
      : model(std::move(owner)), driver(loaded_part(model), {options}), sequence(driver.start()) {}

  void check_idle() const {
    if (is_feeding) fail("a session cannot be changed from inside its own hook or handler");
  }

  void check_fits(std::span<const Token> more) const {
    const ModelInfo& info = model.info();
    if (more.empty()) fail("there are no tokens to run");
    check_tokens(more, info.shape.vocabulary);
    const int64_t length = std::ssize(sequence->tokens) + std::ssize(more);
    if (length > info.context) fail("{} tokens do not fit the context of {}", length, info.context);
    loaded_part(model).check_cache_room(sequence->cache.filled_bytes(length), length);
  }

  /// Feeds all of `more` or, on an exception, none of it, and returns the last token's logits.
  /// Without a handler, no other token's are computed.
  std::span<const float> feed(std::span<const Token> more, std::span<const ImageTile> tiles,
                              const LogitsHandler* on_logits) {
    check_idle();
    check_fits(more);
    std::vector<Token>& tokens = sequence->tokens;
    const std::vector<Token> copy(more.begin(), more.end());  // `more` may be a view of `tokens`.
    SeenTiles added;
    adopt_tiles(loaded_part(model), tiles, std::ssize(tokens),
                std::ssize(tokens) + std::ssize(copy), added);
    const bool may_guess = speculator && on_logits == nullptr && copy.size() == 1 &&
                           added.empty() && !driver.has_hooks();
    if (may_guess && speculator->judge(guesses, copy[0])) return take_guessed(copy[0]);
    drop_guesses();
    const int64_t first = sequence->done = std::ssize(tokens);
    tokens.insert(tokens.end(), copy.begin(), copy.end());
    sequence->tiles.insert(sequence->tiles.end(), added.begin(), added.end());

    const bool wants_all = on_logits != nullptr || driver.hooks_watch_logits();
    Driver::Share share{sequence.get(), wants_all ? first : std::ssize(tokens) - 1,
                        model.info().batch_size};
    std::span<const float> last;
    const Driver::Receiver receiver{
        [&](size_t /*share*/, int64_t position, std::span<const float> logits) {
          if (on_logits != nullptr) (*on_logits)(position, logits);
          share.first_output = position + 1;
          last = logits;
        }};
    const ScopedFlag feeding(is_feeding);
    try {
      if (may_guess && run_with_guesses()) return take_guessed(copy[0]);
      while (share.first_output < std::ssize(tokens)) {
        driver.advance({&share, 1}, receiver);
        if (speculator && !driver.has_hooks()) speculator->follow(*sequence);
      }
    } catch (...) {
      tokens.resize(first);
      cut_tiles(sequence->tiles, first);
      drop_guesses();
      throw;
    }
    return last;
  }

  /// Runs the last token and guesses after it, and takes all of them off the sequence again.
  /// Returns false, with the token still to be run, if that gives no logits for it.
  bool run_with_guesses() {
    std::vector<Token>& tokens = sequence->tokens;
    const int64_t real = std::ssize(tokens);
    speculator->follow(*sequence);
    Speculator::Plan plan = speculator->begin_plan(1);
    guesses = speculator->guess(*sequence, plan);
    const int64_t count = std::ssize(tokens) - real + 1;
    const Driver::Share share{sequence.get(), real - 1, count};
    const Stopwatch stopwatch;
    driver.advance({&share, 1}, {[&](size_t /*share*/, int64_t /*position*/,
                                     std::span<const float> logits) { ahead.push_back(logits); },
                                 [](size_t /*share*/, const std::exception_ptr& /*error*/) {}});
    const bool is_whole = std::ssize(ahead) == count;
    tokens.resize(is_whole ? real - 1 : real);
    if (is_whole) {
      speculator->time_step(count, stopwatch.seconds());
      speculator->count_drafted(count - 1);
    } else {  // The step went back further, or a guess spoiled its logits.
      sequence->done = std::min(sequence->done, real - 1);
      drop_guesses();
    }
    return is_whole;
  }

  std::span<const float> take_guessed(Token token) {
    sequence->tokens.push_back(token);
    const std::span<const float> logits = ahead.front();
    ahead.pop_front();
    return logits;
  }

  void drop_guesses() {
    guesses = {};
    ahead.clear();
  }

  Model model;
  std::optional<Model> draft_model;  ///< Kept for as long as the driver and the sequence.
  Driver driver;
  std::unique_ptr<Sequence> sequence;
  bool is_feeding = false;
  std::unique_ptr<Speculator> speculator;
  Guesses guesses;
  std::deque<std::span<const float>> ahead;  ///< The logits after each guess that was run.
};

Session::Session(Model model) : Session(std::move(model), {}) {}

Session::Session(Model model, const HookOptions& options)
    : state_(std::make_unique<State>(std::move(model), options)) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::span<const float> Session::feed(std::span<const Token> tokens) {
  return state_->feed(tokens, {}, nullptr);
}

std::span<const float> Session::feed_with_images(std::span<const Token> tokens,
                                                 std::span<const ImageTile> tiles,
                                                 const LogitsHandler& on_logits) {
  return state_->feed(tokens, tiles, on_logits ? &on_logits : nullptr);
}

int64_t Session::shared_length(std::span<const Token> prompt,
                               std::span<const ImageTile> tiles) const {
  SeenTiles wanted;
  adopt_tiles(loaded_part(state_->model), tiles, 0, std::numeric_limits<int64_t>::max(), wanted);
  return length_with_same_tiles(state_->sequence->tiles, wanted,
                                std::ranges::mismatch(prompt, tokens()).in1 - prompt.begin());
}

void Session::feed(std::span<const Token> tokens, const LogitsHandler& on_logits) {
  state_->feed(tokens, {}, &on_logits);
}

void Session::truncate(int64_t length) {
  state_->check_idle();
  if (length < 0 || length > std::ssize(state_->sequence->tokens)) {
    fail("cannot cut a sequence of {} tokens to {}", state_->sequence->tokens.size(), length);
  }
  cut_tiles(state_->sequence->tiles, length);
  state_->sequence->tokens.resize(length);
  state_->drop_guesses();
}

void Session::plan_snapshots(std::span<const int64_t> lengths) {
  state_->check_idle();
  state_->driver.plan_snapshots(*state_->sequence, lengths);
}

const std::vector<Token>& Session::tokens() const { return state_->sequence->tokens; }

const Model& Session::model() const { return state_->model; }

void Session::add_hook(std::string_view name, Hook hook) {
  add_hook(name, std::move(hook), Access::edit);
}

void Session::add_hook(std::string_view name, Hook hook, Access access) {
  state_->check_idle();
  state_->driver.add_hook(name, std::move(hook), access);
}

void Session::clear_hooks() {
  state_->check_idle();
  state_->driver.clear_hooks();
}

void Session::set_interrupt_check(std::function<void()> check) {
  state_->check_idle();
  state_->driver.set_interrupt_check(std::move(check));
}

void Session::steer(const Steering& steering) {
  state_->check_idle();
  steering.check(state_->model.info().shape);
  steering.check_heads(state_->model.traits());
  state_->drop_guesses();
  state_->driver.steer(*state_->sequence, std::make_shared<const Steering>(steering));
}

void Session::adapt(const Adapter& adapter) {
  state_->check_idle();
  state_->drop_guesses();
  state_->sequence->adapter = resident_part(adapter, state_->model);
}

void Session::speculate(const DraftOptions& options) {
  State& state = *state_;
  state.check_idle();
  state.drop_guesses();
  state.speculator.reset();
  state.sequence->draft.reset();
  state.driver.set_draft(nullptr);
  state.draft_model = options.model;
  auto speculator = std::make_unique<Speculator>(state.model, state.driver, options);
  if (options.lookup || state.driver.draft() != nullptr) state.speculator = std::move(speculator);
}

DraftCounts Session::draft_counts() const {
  return state_->speculator ? state_->speculator->counts() : DraftCounts();
}

void Session::start_profile() { state_->driver.profiler().start(); }

std::vector<OperationTime> Session::stop_profile() { return state_->driver.profiler().stop(); }

}  // namespace bitlens
