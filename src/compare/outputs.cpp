#include "bitlens/session.h"
#include "compare/distribution.h"
#include "compare/stages.h"

namespace bitlens {
namespace {

constexpr size_t kChunkTokens = 96;  // Of which the reference's distributions are held.
constexpr size_t kPlacesKept = 10;
constexpr int64_t kContextTokens = 12;

class OutputTally {
 public:
  OutputTally(const Tokenizer& tokenizer, Comparison& result)
      : tokenizer_(tokenizer), result_(result) {}

  void add(const Window& window, int64_t position, const Distribution& expected,
           std::span<const float> logits) {
    const double normalizer = log_normalizer(logits);
    const Token choice = likeliest_of(logits);
    reference_losses_.push_back(expected.loss(window[position + 1]));
    other_losses_.push_back(normalizer - logits[window[position + 1]]);
    agreements_ += expected.likeliest() == choice ? 1 : 0;
    const double divergence = divergences_.emplace_back(expected.divergence_to(logits, normalizer));

    if (position == 0) return;  // With no context, it would fill the list and show nothing.
    std::vector<Comparison::Place>& places = result_.places;
    if (divergence <= (places.size() == kPlacesKept ? places.back().divergence : 0)) return;
    const auto spell = [&](Token token) { return tokenizer_.decode({&token, 1}, true); };
    const auto context =
        std::span(window).first(position + 1).last(std::min(position + 1, kContextTokens));
    const auto place = std::ranges::upper_bound(places, divergence, std::greater(),
                                                &Comparison::Place::divergence);
    const auto by_reference = [&](Token token) { return std::exp(-expected.loss(token)); };
    const auto by_other = [&](Token token) { return std::exp(logits[token] - normalizer); };
    result_.odds.insert(result_.odds.begin() + (place - places.begin()),
                        {by_reference(expected.likeliest()), by_reference(choice), by_other(choice),
                         by_other(expected.likeliest())});
    places.insert(place, {tokenizer_.decode(context, true), spell(expected.likeliest()),
                          spell(choice), divergence});
    if (places.size() > kPlacesKept) places.pop_back();
    result_.odds.resize(places.size());
  }

  void finish(int64_t windows) {
    const Estimate divergence = estimate_mean(divergences_);
    result_.divergence = divergence.mean;
    result_.divergence_standard_error = divergence.standard_error;
    std::ranges::sort(divergences_);
    result_.divergence_99th_percentile = divergences_[divergences_.size() * 99 / 100];
    result_.top_agreement = agreements_ / static_cast<double>(divergences_.size());
    result_.reference = summarize_losses(reference_losses_, windows);
    result_.other = summarize_losses(other_losses_, windows);
  }

 private:
  const Tokenizer& tokenizer_;
  Comparison& result_;
  std::vector<double> reference_losses_;
  std::vector<double> other_losses_;
  std::vector<double> divergences_;
  double agreements_ = 0;
};

}  // namespace

void compare_outputs(const Model& reference, const Model& other, const Tokenizer& tokenizer,
                     std::span<const Window> windows, const StageProgress& progress,
                     Comparison& result) {
  Session reference_session(reference);
  Session other_session(other);
  OutputTally tally(tokenizer, result);
  int64_t done = 0;
  for (const Window& window : windows) {
    reference_session.truncate(0);
    other_session.truncate(0);
    for (size_t first = 0; first + 1 < window.size(); first += kChunkTokens) {
      const auto chunk =
          std::span(window).subspan(first, std::min(kChunkTokens, window.size() - 1 - first));
      std::vector<Distribution> expected;
      reference_session.feed(chunk, [&](int64_t /*position*/, std::span<const float> logits) {
        expected.emplace_back(logits);
      });
      other_session.feed(chunk, [&](int64_t position, std::span<const float> logits) {
        tally.add(window, position, expected[position - first], logits);
      });
    }
    progress(++done, std::ssize(windows));
  }
  tally.finish(std::ssize(windows));
}

}  // namespace bitlens
