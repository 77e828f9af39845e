#include "bitlens/session.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/scoped_flag.h"
#include "engine/model_state.h"
#include "engine/tokens.h"
#include "model/decoder.h"
#include "model/rotations.h"

namespace bitlens {

struct Session::State {
  State(Model owner, const HookOptions& options)
      : model(std::move(owner)),
        shared(*model.state_),
        decoder(shared.spec, *shared.weights, *shared.backend, *shared.host_memory,
                shared.info.dtype, options),
        cache(shared.spec, *shared.backend,
              {shared.info.kv_dtype, shared.info.context, shared.info.batch_size,
               options.ungroup_queries}) {}

  void check_idle() const {
    if (is_feeding) fail("a session cannot be changed from inside its own hook or handler");
  }

  void check_fits(std::span<const Token> more) const {
    if (more.empty()) fail("there are no tokens to run");
    check_tokens(more, shared.spec.vocabulary());
    const int64_t length = std::ssize(tokens) + std::ssize(more);
    if (length > shared.info.context)
      fail("{} tokens do not fit the context of {}", length, shared.info.context);
    shared.check_cache_room(cache.filled_bytes(length), length);
  }

  /// Runs the tokens from `first` on. Without a handler, only the last one's logits are computed.
  void feed(int64_t first, const LogitsHandler* on_logits) {
    const int64_t length = std::ssize(tokens);
    const bool wants_all = on_logits != nullptr || decoder.hooks_watch_logits();
    const int64_t first_output = wants_all ? first : length - 1;
    for (int64_t output = first_output; output < length;) {
      const Leg leg = next_leg(shared.spec, output, length);
      run(first, output, leg, on_logits);
      first = output = leg.end;
    }
  }

  /// Runs the tokens from `first` on a batch at a time, and the earlier ones again if need be.
  void run(int64_t first, int64_t first_output, Leg leg, const LogitsHandler* on_logits) {
    for (int64_t position = cache.resume(first, leg.is_long); position < leg.end;) {
      const int64_t count = std::min(leg.end - position, shared.info.batch_size);
      const int64_t outputs = std::clamp<int64_t>(position + count - first_output, 0, count);
      {
        const std::lock_guard lock(shared.backend_mutex);
        decoder.step({.runs = {{&cache, position, count, outputs, {}, &steering}},
                      .tokens = std::span(tokens).subspan(position, count)});
      }
      position += count;
      const int64_t rows = decoder.hooks_watch_logits() ? count : kLogitRows;
      for (int64_t row = 0; row < outputs; row += rows)
        deliver_logits(row, std::min(rows, outputs - row), position - outputs + row, on_logits);
    }
  }

  void deliver_logits(int64_t first_output, int64_t count, int64_t first_position,
                      const LogitsHandler* on_logits) {
    {
      const std::lock_guard lock(shared.backend_mutex);
      logits = {};
      logits = decoder.logits(first_output, count);
    }
    const int64_t vocabulary = shared.spec.vocabulary();
    for (int64_t row = 0; row < count; ++row) {
      const std::span<const float> values = logits.values.subspan(row * vocabulary, vocabulary);
      shared.check_logits(values, first_position + row, !decoder.hooks().empty());
      if (on_logits != nullptr) (*on_logits)(first_position + row, values);
    }
  }

  /// Feeds all of `more` or, on an exception, none of it.
  void extend(std::span<const Token> more, const LogitsHandler* on_logits) {
    check_idle();
    check_fits(more);
    const std::vector<Token> copy(more.begin(), more.end());  // `more` may be a view of `tokens`.
    const int64_t first = std::ssize(tokens);
    tokens.insert(tokens.end(), copy.begin(), copy.end());
    const ScopedFlag feeding(is_feeding);
    try {
      feed(first, on_logits);
    } catch (...) {
      tokens.resize(first);
      throw;
    }
  }

  Model model;
  Model::State& shared;
  Decoder decoder;
  SequenceCache cache;
  ResidentSteering steering;
  std::vector<Token> tokens;
  Array logits;
  bool is_feeding = false;
};

Session::Session(Model model) : Session(std::move(model), {}) {}

Session::Session(Model model, const HookOptions& options)
    : state_(std::make_unique<State>(std::move(model), options)) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::span<const float> Session::feed(std::span<const Token> tokens) {
  state_->extend(tokens, nullptr);
  return state_->logits.values.last(state_->shared.spec.vocabulary());
}

void Session::feed(std::span<const Token> tokens, const LogitsHandler& on_logits) {
  state_->extend(tokens, &on_logits);
}

void Session::truncate(int64_t length) {
  state_->check_idle();
  if (length < 0 || length > std::ssize(state_->tokens)) {
    fail("cannot cut a sequence of {} tokens to {}", state_->tokens.size(), length);
  }
  state_->tokens.resize(length);
}

const std::vector<Token>& Session::tokens() const { return state_->tokens; }

const Model& Session::model() const { return state_->model; }

void Session::add_hook(std::string_view name, Hook hook) {
  add_hook(name, std::move(hook), Access::edit);
}

void Session::add_hook(std::string_view name, Hook hook, Access access) {
  state_->check_idle();
  const Site site = state_->shared.sites().find(name, state_->decoder.options());
  state_->decoder.hooks().add(site, name, std::move(hook), access);
}

void Session::clear_hooks() {
  state_->check_idle();
  state_->decoder.hooks().clear();
}

void Session::steer(const Steering& steering) {
  state_->check_idle();
  steering.check(state_->shared.info.shape);
  const std::lock_guard lock(state_->shared.backend_mutex);
  state_->steering = ResidentSteering(steering, *state_->shared.backend);
}

void Session::start_profile() { state_->decoder.stopwatch().emplace(); }

std::vector<OperationTime> Session::stop_profile() {
  const std::optional<Stopwatch> stopwatch =
      std::exchange(state_->decoder.stopwatch(), std::nullopt);
  return stopwatch ? stopwatch->times() : std::vector<OperationTime>();
}

}  // namespace bitlens
