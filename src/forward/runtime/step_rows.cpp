#include "forward/runtime/step_rows.h"

#include <algorithm>

#include "model/rotations.h"

namespace bitlens {
namespace {

void number_rows(std::vector<PlacedSegment>& segments) {
  int64_t rows = 0;
  for (PlacedSegment& segment : segments) {
    segment.first_row = rows;
    rows += segment.tokens;
  }
}

}  // namespace

std::vector<int64_t> PlacedSegment::token_positions() const {
  if (!positions.empty()) return {positions.end() - tokens, positions.end()};
  int64_t real = first;
  if (!mask.empty()) real -= std::ranges::count(mask.first(first), 0);
  std::vector<int64_t> found(tokens);
  for (int64_t token = 0; token < tokens; ++token) {
    if (mask.empty() || mask[first + token] != 0) ++real;
    found[token] = std::max<int64_t>(real - 1, 0);
  }
  return found;
}

std::vector<PlacedSegment::Range> PlacedSegment::ranges(bool is_real) const {
  std::vector<Range> found;
  for (int64_t token = 0; token < tokens; ++token) {
    if ((mask.empty() || mask[first + token] != 0) != is_real) continue;
    const int64_t row = first_row + token;
    if (found.empty() || found.back().first_row + found.back().rows < row)
      found.push_back({row, 0});
    ++found.back().rows;
  }
  return found;
}

void StepRows::begin(std::span<const Segment> segments) {
  has_dropped_ = false;
  first_selected = 0;
  whole_.clear();
  std::vector<float> values;
  for (const Segment& segment : segments) {
    whole_.push_back({segment});
    values.insert(values.end(), segment.mask.begin(), segment.mask.end());
    values.insert(values.end(), segment.last_visible.begin(), segment.last_visible.end());
  }
  number_rows(whole_);
  visibility_ = {};
  if (values.empty()) return;

  visibility_ = pool_.take(DType::f32, 1, std::ssize(values));
  backend_.write(values.data(), visibility_);
  const float* next = floats_of(visibility_);
  for (PlacedSegment& segment : whole_) {
    if (!segment.mask.empty()) segment.resident_mask = next;
    next += segment.mask.size();
    if (!segment.last_visible.empty()) segment.resident_last_visible = next;
    next += segment.last_visible.size();
  }
}

void StepRows::drop_all_but_outputs() {
  const auto keeps_all = [](const Segment& segment) { return segment.outputs == segment.tokens; };
  if (has_dropped_ || std::ranges::all_of(whole_, keeps_all)) return;
  has_dropped_ = true;
  outputs_ = whole_;
  for (PlacedSegment& segment : outputs_) {
    const int64_t dropped = segment.tokens - segment.outputs;
    segment.first += dropped;
    segment.tokens = segment.outputs;
    if (!segment.ids.empty()) segment.ids = segment.ids.subspan(dropped);
    if (!segment.cells.empty()) segment.cells = segment.cells.subspan(dropped);
    if (segment.resident_last_visible != nullptr) segment.resident_last_visible += dropped;
  }
  number_rows(outputs_);
}

std::vector<float> StepRows::rotations(const RopeSpec& rope) const {
  std::vector<float> all;
  for (const PlacedSegment& segment : live()) {
    const std::vector<float> own =
        tabulate_rotations(rope, segment.token_positions(), segment.has_long_rope, segment.cells);
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

void StepRows::gather(const Tensor& all, const Tensor& live_rows) const {
  for (size_t index = 0; index < whole_.size(); ++index) {
    const PlacedSegment& live = outputs_[index];
    const int64_t end = whole_[index].first_row + whole_[index].tokens;
    backend_.copy(all.slice(end - live.tokens, live.tokens), live.rows_of(live_rows));
  }
}

}  // namespace bitlens
