#include "bitlens/session.h"

#include <utility>

#include "base/error.h"
#include "base/scoped_flag.h"
#include "engine/driver.h"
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
  std::span<const float> feed(std::span<const Token> more, const LogitsHandler* on_logits) {
    check_idle();
    check_fits(more);
    std::vector<Token>& tokens = sequence->tokens;
    const std::vector<Token> copy(more.begin(), more.end());  // `more` may be a view of `tokens`.
    const int64_t first = sequence->done = std::ssize(tokens);
    tokens.insert(tokens.end(), copy.begin(), copy.end());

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
      while (share.first_output < std::ssize(tokens)) driver.advance({&share, 1}, receiver);
    } catch (...) {
      tokens.resize(first);
      throw;
    }
    return last;
  }

  Model model;
  Driver driver;
  std::unique_ptr<Sequence> sequence;
  bool is_feeding = false;
};

Session::Session(Model model) : Session(std::move(model), {}) {}

Session::Session(Model model, const HookOptions& options)
    : state_(std::make_unique<State>(std::move(model), options)) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::span<const float> Session::feed(std::span<const Token> tokens) {
  return state_->feed(tokens, nullptr);
}

void Session::feed(std::span<const Token> tokens, const LogitsHandler& on_logits) {
  state_->feed(tokens, &on_logits);
}

void Session::truncate(int64_t length) {
  state_->check_idle();
  if (length < 0 || length > std::ssize(state_->sequence->tokens)) {
    fail("cannot cut a sequence of {} tokens to {}", state_->sequence->tokens.size(), length);
  }
  state_->sequence->tokens.resize(length);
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
  state_->driver.steer(*state_->sequence, std::make_shared<const Steering>(steering));
}

void Session::start_profile() { state_->driver.profiler().start(); }

std::vector<OperationTime> Session::stop_profile() { return state_->driver.profiler().stop(); }

}  // namespace bitlens
