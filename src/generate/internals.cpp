#include "bitlens/internals.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/error.h"
#include "bitlens/batch.h"
#include "generate/scores.h"

namespace bitlens {
namespace {

/// Positions, or rows of the lens, at a time. Other users of the model take turns between.
constexpr int64_t kRowsAtOnce = 128;

bool is_over_keys(std::string_view name) {
  return name.ends_with(".hook_pattern") || name.ends_with(".hook_attn_scores");
}

Array filled_array(std::vector<int64_t> shape, float value) {
  const auto values = std::make_shared<std::vector<float>>(
      std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()), value);
  return {std::move(shape), *values, values};
}

/// Copies the positions from `first` to `end` that a step has into `whole`, which it first makes.
void keep_positions(const Activation& step, int64_t first, int64_t end, Array& whole) {
  const bool has_keys = is_over_keys(step.name);
  const int64_t planes = has_keys ? step.shape[0] : 1;
  const int64_t tokens = step.shape[has_keys ? 1 : 0];
  const int64_t width = std::ssize(step.values) / (planes * tokens);
  if (whole.shape.empty()) {
    std::vector<int64_t> shape = has_keys ? std::vector<int64_t>{planes, 0, end} : step.shape;
    shape[has_keys ? 1 : 0] = end - first;
    whole = filled_array(shape, step.name.ends_with("scores") && has_keys ? -INFINITY : 0);
  }
  const int64_t kept_width = std::ssize(whole.values) / (planes * (end - first));
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t token = 0; token < tokens; ++token) {
      const int64_t position = step.first_position + token;
      if (position < first || position >= end) continue;
      std::ranges::copy(
          step.values.subspan((plane * tokens + token) * width, std::min(width, kept_width)),
          whole.values.begin() + (plane * (end - first) + position - first) * kept_width);
    }
  }
}

class InternalsReader {
 public:
  InternalsReader(const Model& model, const Request& request, const InternalsRequest& wanted)
      : request_(request),
        wanted_(wanted),
        shape_(model.info().shape),
        session_(model),
        head_(model, {.adapter = request.adapter}) {
    result_.end = std::clamp<int64_t>(wanted.end, 0, std::ssize(request.prompt));
    result_.first = std::clamp<int64_t>(wanted.first, 0, result_.end);
    if (request.steering) session_.steer(*request.steering);
    if (request.adapter) session_.adapt(*request.adapter);
  }

  Internals read() {
    if (result_.first == result_.end || (wanted_.activations.empty() && !wanted_.lens_alternatives))
      return std::move(result_);
    // A step ends at the first position, or before the tile that holds it.
    int64_t unwatched = result_.first;
    for (const ImageTile& tile : request_.options.tiles) {
      if (tile.first < unwatched && unwatched < tile.end()) unwatched = tile.first;
    }
    while (done() < unwatched && !is_cancelled()) feed(std::min(unwatched, done() + kRowsAtOnce));
    add_hooks();
    while (done() < result_.end && !is_cancelled())
      feed(std::min(result_.end, done() + kRowsAtOnce));
    return std::move(result_);
  }

 private:
  int64_t done() const { return std::ssize(session_.tokens()); }

  bool is_cancelled() const {
    return request_.options.is_cancelled && request_.options.is_cancelled();
  }

  void add_hooks() {
    for (const std::string& name : wanted_.activations) {
      const auto keep = [this, &whole = result_.activations[name]](Activation& step) {
        keep_positions(step, result_.first, result_.end, whole);
      };
      session_.add_hook(name, keep, Access::read);
    }
    if (!wanted_.lens_alternatives) return;
    const int64_t first_layer = std::clamp<int64_t>(wanted_.lens_first_layer, 0, shape_.layers);
    result_.lens.resize(shape_.layers - first_layer);
    residuals_.resize(result_.lens.size());
    for (int64_t layer = first_layer; layer < shape_.layers; ++layer) {
      const auto keep = [this, &residual = residuals_[layer - first_layer]](Activation& step) {
        if (step_first_ < step_end_) keep_positions(step, step_first_, step_end_, residual);
      };
      session_.add_hook(fmt::format("blocks.{}.hook_resid_post", layer), keep, Access::read);
    }
  }

  void feed(int64_t end) {
    for (const ImageTile& tile : request_.options.tiles) {
      if (tile.first < end && end < tile.end()) end = tile.end();
    }
    step_first_ = std::max(done(), result_.first);
    step_end_ = std::min(end, result_.end);
    std::ranges::fill(residuals_, Array());
    session_.feed_with_images(std::span(request_.prompt).subspan(done(), end - done()),
                              request_.options.tiles);
    if (!residuals_.empty() && step_first_ < step_end_) score_residuals();
  }

  void score_residuals() {
    std::vector<float> rows;
    for (const Array& residual : residuals_)
      rows.insert(rows.end(), residual.values.begin(), residual.values.end());
    const int64_t positions = step_end_ - step_first_;
    const int64_t count = std::ssize(residuals_) * positions;
    const int64_t most = std::min(kRowsAtOnce, session_.model().info().context);
    for (int64_t first = 0; first < count && !is_cancelled(); first += most) {
      const std::vector<Token> unread(std::min(most, count - first));  // No layer runs.
      const Array logits = head_.run(
          {.tokens = unread,
           .residual = std::span(rows).subspan(first * shape_.width, unread.size() * shape_.width),
           .first_layer = shape_.layers});
      for (int64_t row = 0; row < std::ssize(unread); ++row) {
        const std::span<const float> own =
            logits.values.subspan(row * shape_.vocabulary, shape_.vocabulary);
        const int64_t next = step_first_ + (first + row) % positions + 1;
        const auto token = static_cast<Token>(next < std::ssize(request_.prompt)
                                                  ? request_.prompt[next]
                                                  : std::ranges::max_element(own) - own.begin());
        result_.lens[(first + row) / positions].push_back(
            score_token(own, token, *wanted_.lens_alternatives));
      }
    }
  }

  const Request& request_;
  const InternalsRequest& wanted_;
  const ModelShape& shape_;
  Session session_;
  Batch head_;
  Internals result_;
  std::vector<Array> residuals_;  ///< By layer, for the wanted positions of one step.
  int64_t step_first_ = 0;
  int64_t step_end_ = 0;
};

}  // namespace

ActivationSizes::ActivationSizes(const Model& model, const InternalsRequest& wanted)
    : first_(wanted.first), end_(wanted.end) {
  if (wanted.activations.empty()) return;
  Session session(model);
  std::set<std::string> unseen;
  for (const std::string& name : wanted.activations) {
    if (!unseen.insert(name).second) continue;
    if (name.starts_with("vision.") || name.find(".experts.") != std::string::npos)
      fail("{} does not have a value for each token", name);
    const auto measure = [&, name](Activation& step) {
      if (step.shape[is_over_keys(name) ? 1 : 0] == 1 && unseen.erase(name) > 0)
        (is_over_keys(name) ? per_pair_ : per_position_) += std::ssize(step.values);
    };
    session.add_hook(name, measure, Access::read);
  }
  session.feed(std::vector<Token>{0});
  if (!unseen.empty()) fail("{} does not have a value for each token", *unseen.begin());
}

int64_t ActivationSizes::values(int64_t length) const {
  const int64_t end = std::min(end_, length);
  return std::max<int64_t>(end - first_, 0) * (per_position_ + per_pair_ * end);
}

Internals read_internals(const Model& model, const Request& request,
                         const InternalsRequest& wanted) {
  return InternalsReader(model, request, wanted).read();
}

}  // namespace bitlens
