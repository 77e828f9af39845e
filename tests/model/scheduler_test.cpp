#include "bitlens/scheduler.h"

#include <future>

#include "model/requests.h"
#include "support/errors.h"
#include "support/forks.h"

namespace bitlens::testing {
namespace {

class Crowds : public ::testing::TestWithParam<const char*> {};

TEST_P(Crowds, ChangeNoBitOfAReply) {
  const TalkingModel folder(GetParam());
  const Model model = Model::load(folder.path(), {.context = 256, .batch_size = 24});
  const std::vector<Request> requests = mixed_requests(model, 12);
  Scheduler scheduler(model, {.parallel = 5});
  for (int round = 0; round < 2; ++round) {
    const std::vector<Answer> answers = collect(scheduler.submit(requests), requests.size());
    for (size_t index = 0; index < requests.size(); ++index)
      expect_as_alone(model, requests[index], answers[index]);
  }
  const SchedulerStatistics totals = scheduler.statistics();
  EXPECT_LT(totals.steps, totals.generated_tokens / 2);
}

TEST_P(Crowds, GoOnFromAnEarlierReply) {
  const TalkingModel folder(GetParam());
  const Model model = Model::load(folder.path(), {.context = 256, .batch_size = 24});
  Scheduler scheduler(model);
  Request request = request_for(std::vector<Token>(70, 3), 30);
  for (const Token token : ask(scheduler, request).tokens) request.prompt.push_back(token);
  for (const Answer& answer : collect(scheduler.submit({request}), 1)) {
    EXPECT_EQ(answer.reused_tokens, 99);
    expect_as_alone(model, request, answer);
  }
}

TEST_P(Crowds, GoBackToABoundaryOfAnEarlierPrompt) {
  const TalkingModel folder(GetParam());
  const Model model = Model::load(folder.path(), {.context = 256, .batch_size = 8});
  Scheduler scheduler(model);
  std::vector<Token> history(40, 3);
  ask(scheduler, request_for(history, 1));
  for (Token turn = 0; turn < 9; ++turn) {
    const int64_t kept = std::ssize(history) - (turn == 0 ? 1 : 0);
    history.insert(history.end(), 7, 4 + turn);
    Request request = request_for(history, 20, turn);
    request.options.boundaries = {std::ssize(history)};
    request.prompt.insert(request.prompt.end(), {1, 2});  // The next turn rewrites these.
    const Answer answer = ask(scheduler, request);
    EXPECT_GE(answer.reused_tokens, kept);
    expect_as_alone(model, request, answer);
  }
}

INSTANTIATE_TEST_SUITE_P(Families, Crowds,
                         ::testing::Values("llama-mlx-mixed-4-8", "qwen2-bf16-sharded",
                                           "families/jamba", "families/gemma3-long",
                                           "families/gemma4-moe", "families/llama-dynamic",
                                           "families/phi3-longrope", "families/qwen3-5",
                                           "families/deepseek-v3"));

TEST(Scheduler, SharesPrefixesOfAQuantizedCache) {
  for (const char* name : {"llama-mlx-mixed-4-8", "families/gemma3-long"}) {
    const TalkingModel folder(name);
    const Model model = Model::load(
        folder.path(), {.context = 256, .batch_size = 24, .kv_quantization = KvQuantization::q8_0});
    Scheduler scheduler(model);
    Request request = request_for(std::vector<Token>(130, 3), 10);
    request.options.boundaries = {100};
    ask(scheduler, request);
    request.prompt[100] = 4;
    for (const Answer& answer : collect(scheduler.submit({request, request}), 2)) {
      EXPECT_GE(answer.reused_tokens, 100);
      expect_as_alone(model, request, answer);
    }
  }
}

Model small_llama(int64_t context = 256) {
  return Model::load(Case("llama-mlx-mixed-4-8").model, {.context = context});
}

TEST(Scheduler, RunsAPromptOnceForAllItsChoices) {
  Scheduler scheduler(small_llama());
  collect(scheduler.submit(std::vector(6, request_for(std::vector<Token>(100, 5), 1))), 6);
  EXPECT_EQ(scheduler.statistics().step_tokens, 100 + 5);
}

TEST(Scheduler, KeepsWithinItsMemoryByMakingRepliesWait) {
  const Model model = small_llama();
  const uint64_t limit = 640 * model.info().cache_bytes_per_token;
  Scheduler scheduler(model, {.cache_bytes = limit});
  std::vector<Request> requests;
  for (Token token = 0; token < 5; ++token) {
    requests.push_back(request_for({token}, 200, token));
    requests.back().options.on_text = [&](std::string_view /*text*/) {
      EXPECT_LE(scheduler.statistics().cache_bytes, limit);
    };
  }
  const std::vector<Answer> answers = collect(scheduler.submit(requests), requests.size());
  EXPECT_GT(scheduler.statistics().preemptions, 0);
  for (size_t index = 0; index < requests.size(); ++index)
    expect_as_alone(model, requests[index], answers[index]);
}

TEST(Scheduler, KeepsNoSnapshotsThatItHasNoMemoryFor) {
  const TalkingModel folder("families/qwen3-5");
  const Model model = Model::load(folder.path(), {.context = 64});
  Request request = request_for(std::vector<Token>(30, 3), 4);
  request.options.boundaries = {10, 20};
  Scheduler roomy(model);
  ask(roomy, request);
  const uint64_t limit = roomy.statistics().cache_bytes - 1;
  Scheduler tight(model, {.cache_bytes = limit});
  ask(tight, request);
  EXPECT_LE(tight.statistics().cache_bytes, limit);
  EXPECT_EQ(ask(roomy, request).reused_tokens, 29);
  const Answer again = ask(tight, request);
  EXPECT_EQ(again.reused_tokens, 20);
  expect_as_alone(model, request, again);
}

TEST(Scheduler, ShortensTheContextToWhatItsMemoryHolds) {
  const Model model = small_llama(4096);
  Scheduler scheduler(model, {.cache_bytes = 200 * model.info().cache_bytes_per_token});
  EXPECT_EQ(scheduler.context(), 128);
  EXPECT_THAT([&] { ask(scheduler, request_for(std::vector<Token>(129, 1), 1)); },
              FailsWith("129", "128"));
  const Answer answer = ask(scheduler, request_for(std::vector<Token>(120, 1), 100));
  EXPECT_EQ(answer.tokens.size(), 9);
  EXPECT_EQ(answer.stop_reason, StopReason::context_full);
  EXPECT_THAT([&] { const Scheduler starved(model, {.cache_bytes = 1}); },
              FailsWith("cache memory"));
}

TEST(Scheduler, StopsWithinAChunkOfAPromptAndRefusesWhenFull) {
  Scheduler scheduler(
      Model::load(Case("llama-mlx-mixed-4-8").model, {.context = 256, .batch_size = 10}),
      {.parallel = 1, .queue = 1});
  std::promise<void> has_begun;
  std::promise<void> may_go_on;
  Request held = request_for(std::vector<Token>(200, 1), 10);
  held.options.is_cancelled = [&, calls = 0]() mutable {
    if (++calls != 3) return false;
    has_begun.set_value();
    may_go_on.get_future().wait();
    return false;
  };
  std::optional<Replies> first(scheduler.submit({held}));
  has_begun.get_future().wait();
  Replies second = scheduler.submit({request_for({2}, 1)});
  EXPECT_THROW(scheduler.submit({request_for({2}, 1)}), QueueFull);
  first.reset();
  may_go_on.set_value();
  EXPECT_EQ(collect(std::move(second), 1)[0].tokens.size(), 1);
  EXPECT_EQ(scheduler.statistics().step_tokens, 3 * 10 + 1);
  EXPECT_EQ(scheduler.statistics().cancellations, 1);
}

TEST(Scheduler, FailsOnlyTheRequestWhoseLogitsAreNotFinite) {
  const Model model = Model::load(Case("llama-mlx-mixed-4-8").model, {.dtype = DType::f16});
  Scheduler scheduler(model);
  const Request sound = request_for({1, 2, 3}, 200);
  Request broken = sound;
  broken.steering = std::make_shared<const Steering>(
      Steering{{{1, std::vector(model.info().shape.width, 1e30F)}}});
  Replies replies = scheduler.submit({sound});
  EXPECT_THAT([&] { ask(scheduler, broken); }, FailsWith("expected finite logits"));
  expect_as_alone(model, sound, collect(std::move(replies), 1)[0]);
}

TEST(Steering, EqualsAHookThatAddsTheVector) {
  const Case pinned("qwen2-bf16-sharded");
  const Model model = Model::load(pinned.model, {.dtype = DType::f32});
  std::vector<float> direction(model.info().shape.width);
  for (size_t i = 0; i < direction.size(); ++i) direction[i] = std::sin(static_cast<float>(i));
  for (const auto& [place, name] :
       {std::pair(0, "blocks.0.hook_resid_pre"), std::pair(1, "blocks.0.hook_resid_post"),
        std::pair(2, "blocks.1.hook_resid_post")}) {
    Session steered(model);
    steered.steer({{{place, direction}}});
    Session hooked(model);
    hooked.add_hook(name, [&](Activation& residual) {
      for (size_t i = 0; i < residual.values.size(); ++i)
        residual.values[i] += direction[i % direction.size()];
    });
    EXPECT_EQ(all_logits(steered, pinned.tokens), all_logits(hooked, pinned.tokens)) << name;
  }
  Session session(model);
  EXPECT_THAT(
      [&] {
        session.steer({{{3, direction}}});
      },
      FailsWith("follows layer 2", "last is 1"));
  EXPECT_THAT([&] { session.steer({{{1, {1, 2}}}}); }, FailsWith("width 64", "found 2"));
}

TEST(Scheduler, AForkedChildUsesOrFreesItAndNeverWaitsForItsParentsReplies) {
  const TalkingModel files("llama-mlx-4bit");
  std::optional<Scheduler> scheduler(Model::load(files.path(), {.threads = 2}));
  const Request request = request_for({1, 2, 3}, 4);
  const std::vector<Token> expected = ask(*scheduler, request).tokens;
  Replies pending = scheduler->submit({request});
  EXPECT_TRUE(holds_in_child([&] {
    const bool is_same = ask(*scheduler, request).tokens == expected;
    scheduler.reset();
    return is_same;
  }));
  EXPECT_TRUE(holds_in_child([&] {
    scheduler.reset();
    try {
      pending.next(std::chrono::minutes(1));
    } catch (const Error&) {
      return true;
    }
    return false;
  }));
  EXPECT_EQ(collect(std::move(pending), 1)[0].tokens, expected);
}

}  // namespace
}  // namespace bitlens::testing
