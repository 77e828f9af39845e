#include "bitlens/scheduler.h"

#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/os/fork.h"
#include "generate/scheduler/batcher.h"

namespace bitlens {
namespace {

SchedulerOptions with_defaults(SchedulerOptions options, const Driver& driver) {
  if (options.parallel < 1)
    fail("expected 1 or more requests in parallel, found {}", options.parallel);
  if (options.queue < 0 || options.cached_sequences < 0)
    fail("the queue and the prefix cache cannot have a negative size");
  if (options.cache_bytes == 0) options.cache_bytes = driver.spare_bytes() / 2;
  return options;
}

int64_t longest_sequence(const Driver& driver, uint64_t cache_bytes) {
  const int64_t context = driver.info().context;
  int64_t fits = 0;
  for (int64_t too_long = context + 1; too_long - fits > 1;) {
    const int64_t middle = (fits + too_long) / 2;
    (driver.bytes_for(middle) <= cache_bytes ? fits : too_long) = middle;
  }
  if (fits == 0) {
    fail("the shortest sequence needs {} bytes of cache memory, and there are {}",
         driver.bytes_for(1), cache_bytes);
  }
  if (fits < context) {
    log(LogLevel::warning, "the cache memory limits the context to {} of {} tokens", fits, context);
  }
  return fits;
}

}  // namespace

struct Scheduler::State {
  State(Model served, const SchedulerOptions& given)
      : model(std::move(served)),
        draft_model(given.draft.model),
        driver(loaded_part(model), {.caches_grow = true}),
        speculator(model, driver, given.draft),
        options(with_defaults(given, driver)),
        context(longest_sequence(driver, options.cache_bytes)),
        batcher(driver, speculator, options) {}

  static std::unique_ptr<State> start(Model served, const SchedulerOptions& options) {
    served.tokenizer();  // If there is none, say so now.
    auto state = std::make_unique<State>(std::move(served), options);
    state->thread = std::thread(&State::work, state.get());
    return state;
  }

  /// An inherited state is never freed, as the fork may have caught its thread in mid-step.
  static void stop(std::unique_ptr<State> state) {
    while (state && state->is_inherited) state = std::move(state.release()->successor);
    if (!state) return;
    {
      const std::lock_guard lock(state->mutex);
      state->is_stopping = true;
    }
    state->has_work.notify_one();
    state->thread.join();
  }

  /// The state whose thread runs in this process. A forked child starts one with no requests.
  State& in_this_process() {
    if (!is_inherited) return *this;
    const std::lock_guard lock(mutex);
    if (!successor) successor = start(model, options);
    return successor->in_this_process();
  }

  /// Waits for work, and hands the batcher the new jobs. Returns false when it is time to stop.
  bool collect() {
    std::unique_lock lock(mutex);
    has_work.wait(lock, [&] { return is_stopping || !arrivals.empty() || !batcher.is_idle(); });
    for (std::unique_ptr<Job>& job : arrivals) batcher.add(std::move(job));
    arrivals.clear();
    statistics = batcher.statistics();
    return !is_stopping;
  }

  void work() {
    while (collect()) {
      try {
        batcher.step();
      } catch (...) {
        batcher.fail_all(std::current_exception());
      }
      {
        // Whoever hears that a reply is over finds its place free.
        const std::lock_guard lock(mutex);
        statistics = batcher.statistics();
      }
      batcher.report();
    }
    batcher.fail_all(std::make_exception_ptr(Error("the scheduler was stopped")));
  }

  Model model;
  std::optional<Model> draft_model;  ///< Kept for as long as the driver.
  Driver driver;
  Speculator speculator;
  const SchedulerOptions options;
  const int64_t context;
  Batcher batcher;  ///< The thread's own.
  std::thread thread;
  bool is_inherited = false;  ///< This process is a forked child, and lacks the thread.

  std::mutex mutex;  ///< Guards the rest.
  std::condition_variable has_work;
  Jobs arrivals;
  SchedulerStatistics statistics;
  bool is_stopping = false;
  std::unique_ptr<State> successor;

  AfterFork after_fork{[this] {
    abandon(mutex);
    is_inherited = true;
  }};
};

Scheduler::Scheduler(Model model, const SchedulerOptions& options)
    : state_(State::start(std::move(model), options)) {}

Scheduler::~Scheduler() { State::stop(std::move(state_)); }

Replies Scheduler::submit(std::vector<Request> requests) {
  State& state = state_->in_this_process();
  const int64_t places = state.options.parallel + state.options.queue;
  if (std::ssize(requests) > places)
    fail("{} replies are asked for, but only {} can run or wait", requests.size(), places);
  const auto mailbox = std::make_shared<Mailbox>();
  mailbox->unfinished = requests.size();
  Jobs jobs;
  for (Request& request : requests) {
    jobs.push_back(std::make_unique<Job>(std::move(request), jobs.size(), mailbox, state.model,
                                         state.context));
  }

  const std::lock_guard lock(state.mutex);
  const int64_t taken =
      state.statistics.running + state.statistics.waiting + std::ssize(state.arrivals);
  if (taken + std::ssize(jobs) > places)
    throw QueueFull(fmt::format("the queue is full: {} of {} places are taken", taken, places));
  for (std::unique_ptr<Job>& job : jobs) state.arrivals.push_back(std::move(job));
  state.has_work.notify_one();
  return Replies(mailbox);
}

const SchedulerOptions& Scheduler::options() const { return state_->options; }

int64_t Scheduler::context() const { return state_->context; }

SchedulerStatistics Scheduler::statistics() const {
  State& state = state_->in_this_process();
  const std::lock_guard lock(state.mutex);
  SchedulerStatistics now = state.statistics;
  now.waiting += std::ssize(state.arrivals);
  return now;
}

}  // namespace bitlens
