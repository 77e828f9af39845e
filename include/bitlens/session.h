#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "bitlens/adapter.h"
#include "bitlens/draft.h"
#include "bitlens/hooks.h"
#include "bitlens/image.h"
#include "bitlens/model.h"
#include "bitlens/profile.h"
#include "bitlens/steering.h"
#include "bitlens/types.h"

namespace bitlens {

/// One sequence of tokens and its KV cache. A call that throws leaves the sequence as it was.
class Session {
 public:
  /// Receives the logits `[vocabulary]` that follow the token at `position`.
  using LogitsHandler = std::function<void(int64_t position, std::span<const float> logits)>;

  explicit Session(Model model);
  Session(Model model, const HookOptions& options);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// Appends `tokens` and returns the last one's logits, which stay valid until the next call.
  /// Throws for no tokens, a token outside the vocabulary, or a sequence beyond the context.
  std::span<const float> feed(std::span<const Token> tokens);

  /// Appends `tokens`, and passes every one's logits to `on_logits` in order.
  void feed(std::span<const Token> tokens, const LogitsHandler& on_logits);

  /// Either of those, for tokens among which are pictures. `tiles` are from Vision::place() for the
  /// whole sequence; each must lie wholly among these tokens, or wholly outside them.
  std::span<const float> feed_with_images(std::span<const Token> tokens,
                                          std::span<const ImageTile> tiles,
                                          const LogitsHandler& on_logits = nullptr);

  /// How many tokens of a prompt with these tiles it holds. That never ends inside a tile.
  int64_t shared_length(std::span<const Token> prompt, std::span<const ImageTile> tiles) const;

  /// Forgets all but the first `length` tokens, which must not end inside a tile. If that goes back
  /// past what a sliding window or a recurrent layer remembers, the next feed() runs the kept
  /// tokens again from the last snapshot or the start, and hooks see them again.
  void truncate(int64_t length);

  /// Has feed() take a snapshot as the sequence reaches each of these lengths, unless
  /// ModelInfo::can_rewind. Only the first and a few of the latest are kept.
  void plan_snapshots(std::span<const int64_t> lengths);

  /// Everything fed so far.
  const std::vector<Token>& tokens() const;

  const Model& model() const;

  /// Calls `hook` on the activation `name`, one of Model::hook_names(), in every later step.
  void add_hook(std::string_view name, Hook hook);
  void add_hook(std::string_view name, Hook hook, Access access);

  void clear_hooks();

  /// Calls `check` before each layer of every later step. Whatever it throws ends the call.
  void set_interrupt_check(std::function<void()> check);

  /// Steers every later step by these vectors, in place of any before. Throws unless they fit.
  void steer(const Steering& steering);

  /// Runs every later step with this adapter, in place of any before.
  void adapt(const Adapter& adapter);

  /// Makes feed() of a single token run guesses after it, and return at once when it is next given
  /// one of them. It is off while there are hooks. Throws for a draft with another vocabulary.
  void speculate(const DraftOptions& options);

  /// Totals since speculate().
  DraftCounts draft_counts() const;

  /// Starts timing each kind of operation, from zero.
  void start_profile();

  /// Stops timing, and returns the times in the order of a pass.
  std::vector<OperationTime> stop_profile();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bitlens
