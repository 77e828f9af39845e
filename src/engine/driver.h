#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "engine/images/tower_runner.h"
#include "engine/loaded_model.h"
#include "forward/decoder.h"
#include "forward/runtime/backend_ops.h"

namespace bitlens {

/// Tokens on their way through a model.
struct Sequence {
  SequenceCache cache;
  std::shared_ptr<const Steering> steering;  ///< Null: none.
  ResidentSteering resident_steering;
  std::vector<Token> tokens;   ///< During a step, they may end in guesses.
  int64_t done = 0;            ///< How many of the tokens have been run.
  bool has_long_rope = false;  ///< The cache was written with LongRoPE's long frequencies.

  SeenTiles tiles;  ///< The pictures among the tokens.

  /// For a draft head, which takes the states as input: `[tokens, width]`, from `first_state` on.
  std::vector<float> states;
  int64_t first_state = 0;
  std::unique_ptr<Sequence> draft;  ///< That of the driver's draft model or head, if it has one.
  std::shared_ptr<const ResidentAdapter> adapter;  ///< Null: none.

  /// Of the pictures, and of the caches once they have all the tokens.
  uint64_t bytes() const {
    const int64_t length = std::ssize(tokens);
    uint64_t total = cache.bytes(length) + (draft ? draft->cache.bytes(length) : 0);
    for (const SeenTile& tile : tiles) total += tile.pixels->pixels.size();
    return total;
  }

  /// See SequenceCache::shed_snapshot(). The draft's go first.
  bool shed_snapshot() { return (draft && draft->cache.shed_snapshot()) || cache.shed_snapshot(); }
};

struct DriverOptions {
  HookOptions hooks;
  ResidentAdjustments adjustments;
  /// Above 0, a sequence has room for so many tokens and may take them in one step. 0: it has the
  /// model's context and batch size.
  int64_t capacity = 0;
  bool caches_grow = false;  ///< See SequenceCache::Sizes::grows.
};

/// Runs the decoder for Session, Batch, the scheduler and `compare`. It alone resumes caches, picks
/// LongRoPE's frequencies and checks that logits are finite. One thread uses it at a time.
class Driver {
 public:
  /// What one sequence asks of advance().
  struct Share {
    Sequence* sequence;
    int64_t first_output;  ///< The first position whose logits are wanted.
    int64_t most_tokens;   ///< At most the batch size. A tile that must run whole may exceed it.
  };

  /// Where advance() sends what it finds for the share with a given index.
  struct Receiver {
    std::function<void(size_t share, int64_t position, std::span<const float> logits)> on_logits;
    /// Takes the place of `on_logits` for logits that are not finite. Unset: advance() throws.
    std::function<void(size_t share, const std::exception_ptr& error)> on_failure;
    /// Called before the logits that have been passed so far become invalid, and at the end.
    std::function<void()> on_flush;
  };

  /// One sequence of run_whole(), from its start.
  struct Row {
    int64_t length = 0;
    std::span<const Token> tokens;       ///< Empty if only a residual is given.
    std::span<const uint8_t> mask;       ///< 0 for padding. Empty: there is none.
    Sequence* past = nullptr;            ///< Holds its first tokens. Null: nothing of it is kept.
    SeenTiles* tiles = nullptr;          ///< Null: it has no pictures.
    std::optional<int64_t> second_text;  ///< See Segment::second_text.
  };

  struct WholeStep {
    std::span<const Row> rows;
    int64_t done = 0;  ///< How many tokens each row's `past` has run.
    /// Rows are variants that share a past, so they cannot run that again.
    bool is_branching = false;
    bool wants_only_last = false;  ///< Otherwise every token after `done` is an output.
    /// `[tokens, width]`. If it is given, it enters `layers` in place of the embedding.
    std::span<const float> residual;
    LayerRange layers;
  };

  /// Throws if the model cannot have those options. `model` must outlive it.
  explicit Driver(LoadedModel& model, DriverOptions options = {});

  const ModelInfo& info() const { return model_.info; }

  /// For run_whole() and for new sequences. At first it is the model's own.
  std::shared_ptr<const ResidentAdapter> adapter;

  // Drafts.

  /// Gives later sequences a second one, of a draft model or head. Null: none. It must outlive
  /// this.
  void set_draft(LoadedModel* draft);

  /// Null without a draft.
  Driver* draft() { return draft_.get(); }

  /// The draft's sequence behind `sequence`, which is started now if need be.
  Sequence& draft_of(Sequence& sequence);

  bool is_recurrent() const { return !model_.inventory().recurrent_states.empty(); }

  /// Whether it runs a draft head, whose sequences need `states`.
  bool takes_states() const { return model_.spec.state_input.has_value(); }

  /// `[outputs, width]`: run_final_states() of the last step's outputs.
  Array final_states();

  // Sequences.

  /// A sequence with no tokens.
  std::unique_ptr<Sequence> start(std::shared_ptr<const Steering> steering = nullptr);

  /// A sequence with the first `length` tokens of another, already run.
  std::unique_ptr<Sequence> fork(const Sequence& sequence, int64_t length);

  /// Steers the sequence's later tokens by these vectors, or by none.
  void steer(Sequence& sequence, std::shared_ptr<const Steering> steering);

  /// How many of `tokens` need not be run, if `sequence` is continued or forked.
  int64_t reusable(const Sequence& sequence, std::span<const Token> tokens, const SeenTiles& tiles,
                   int64_t first_output) const;

  /// Goes back to `length` tokens, which reusable() has found that it can.
  void rewind(Sequence& sequence, int64_t length);

  /// Makes the sequence able to go back to these lengths, once it has passed them.
  void plan_snapshots(Sequence& sequence, std::span<const int64_t> boundaries) const;

  /// The memory of a new sequence of `length` tokens, if caches grow.
  uint64_t bytes_for(int64_t length) const;

  /// How many guesses one step can run after the sequence's last token.
  int64_t room_for_guesses(const Sequence& sequence) const;

  /// The memory that the device has beyond the weights.
  uint64_t spare_bytes() const;

  // Steps.

  /// Runs some tokens of each sequence in one step, and returns how many. A token's logits are
  /// those of the sequence that ends with it. They stay valid until the next step.
  int64_t advance(std::span<const Share> shares, const Receiver& receiver);

  /// Runs all the new tokens of each row in one step. Hooks see a sequence axis. logits(),
  /// residual() and run_final_norm_hooks() then take the outputs of one row after another.
  void run_whole(const WholeStep& step);

  /// `[count, vocabulary]`, for the outputs from `first` on. Throws unless they are finite.
  Array logits(int64_t first, int64_t count);

  /// `[outputs, width]`
  Array residual();

  void run_final_norm_hooks();

  /// Calls `work(task)` for each task, on the model's threads.
  void run_on_threads(int64_t tasks, const std::function<void(int64_t task)>& work);

  // Watching a step.

  /// Throws if the model has no activation of that name.
  void add_hook(std::string_view name, Hook hook, Access access);
  void clear_hooks();

  /// Whether a hook reads the final norm or the logits, and so needs them for every token.
  bool hooks_watch_logits() const;

  /// `check` is called before each layer and the head. What it throws ends the step.
  void set_interrupt_check(std::function<void()> check) { ops_.check_interrupt = std::move(check); }

  bool has_hooks() const {
    return !ops_.hooks().empty() || (tower_ && !tower_->ops().hooks().empty());
  }

  Profiler& profiler() { return ops_.profiler(); }

 private:
  struct Output {
    size_t segment;
    int64_t position;
    bool wants_logits = true;
  };

  /// Where a sequence of `length` tokens must stop so that its outputs from `first_output` on all
  /// take one set of LongRoPE's frequencies.
  int64_t end_of_rope_range(int64_t first_output, int64_t length) const;

  /// Readies the cache, and returns where the step must start: at `done`, at a snapshot, or at 0.
  int64_t resume(Sequence& sequence, const SeenTiles& tiles, int64_t done, bool has_long_rope);

  /// `end`, or if a step must not end there, the start or the end of the tile across it.
  int64_t end_outside_tiles(const SeenTiles& tiles, int64_t first, int64_t end) const;

  TowerRunner& tower();

  /// Runs the tower for the tiles of these segments that need it, and tells the segments of them.
  std::deque<SegmentTiles> show_tiles(std::span<SeenTiles* const> tiles,
                                      std::span<Segment> segments);

  void run_step(std::span<const Segment> segments, bool has_sequence_axis,
                std::span<const float> residual = {}, const LayerRange& layers = {});
  void hand_states_to_drafts(std::span<const Share> shares, std::span<const Segment> segments);
  void deliver_logits(int64_t first, int64_t count, const Receiver& receiver);
  Array unchecked_logits(int64_t first, int64_t count);
  std::span<const float> checked_row(const Array& logits, int64_t first, int64_t row) const;

  LoadedModel& model_;
  SequenceCache::Sizes sizes_;
  int64_t longest_short_rope_;  ///< The most tokens that LongRoPE counts as a short sequence.
  BackendOps ops_;
  Value residual_;  ///< Of the last step.
  std::vector<Output> outputs_;
  Array logits_;
  std::unique_ptr<Driver> draft_;
  std::unique_ptr<TowerRunner> tower_;  ///< Null until it is needed.
};

}  // namespace bitlens
