#include "bitlens/trace.h"

#include <algorithm>

#include "base/error.h"
#include "engine/batch_input.h"
#include "engine/images/tower_input.h"
#include "engine/tokens.h"
#include "engine/tracing/tracing_ops.h"
#include "forward/decoder.h"

namespace bitlens {
namespace {

/// One call of trace_pass().
class Tracer {
 public:
  Tracer(const Model& model, const BatchOptions& options, const BatchInput& input,
         std::span<const std::string> hooked)
      : model_(model),
        loaded_(loaded_part(model)),
        options_(options),
        input_(input),
        hooked_(hooked),
        length_(check_batch_input(input, loaded_.spec, loaded_.inventory())),
        tiles_(input.sequences) {
    check_tokens(input.tokens, loaded_.spec.vocabulary());
    if (length_ > loaded_.info.context)
      fail("{} tokens do not fit the context of {}", length_, loaded_.info.context);
    for (const std::string& name : hooked) model.check_hook_name(name, options.hooks);
    load_adjustments(options.adjustments, loaded_.modules(), *loaded_.backend);  // It checks them.
    for (size_t index = 0; index < input.tiles.size(); ++index)
      adopt_tiles(loaded_, input.tiles[index], 0, length_, tiles_[index]);
  }

  std::vector<Instruction> trace() && {
    TracingOps::Pictures pictures = trace_tower();
    std::vector<Segment> segments(input_.sequences);
    std::deque<SegmentTiles> shown;
    for (int64_t index = 0; index < input_.sequences; ++index) {
      segments[index] = segment_of(index);
      if (!tiles_[index].empty()) shown.emplace_back(loaded_, tiles_[index], segments[index]);
    }
    TracingOps ops(model_, loaded_.weights, options_, "", segments, instructions_);
    ops.pictures = std::move(pictures);
    mark_hooks(ops, loaded_.sites(), false);

    const ModelSpec& spec = loaded_.spec;
    const Value given =
        input_.residual.empty() ? Value() : ops.emit("residual", {}, {nullptr, spec.width()});
    Value x = run_decoder(ops, spec, {input_.first_layer, input_.stop_layer}, given);
    if (input_.output == Output::last_logits) x = ops.emit("take_last", {x}, x);
    if (input_.output == Output::nothing) {
      if (!input_.stop_layer) x = run_final_norm(ops, spec, x);
    } else if (input_.output != Output::residual) {
      x = run_head(ops, spec, x);
    }
    ops.emit("reshape", {x}, x);
    return std::move(instructions_);
  }

 private:
  Segment segment_of(int64_t index) const {
    Segment segment{.tokens = length_, .outputs = length_};
    if (!input_.tokens.empty()) segment.ids = input_.tokens.subspan(index * length_, length_);
    if (!input_.mask.empty()) segment.mask = input_.mask.subspan(index * length_, length_);
    segment.has_long_rope =
        length_ - std::ranges::count(segment.mask, 0) > loaded_.inventory().longest_short_rope();
    return segment;
  }

  void mark_hooks(TracingOps& ops, const SiteIndex& sites, bool is_tower) const {
    for (const std::string& name : hooked_) {
      if (name.starts_with(kTowerPrefix) == is_tower)
        ops.hooks().add(
            sites.find(name, options_.hooks), name, [](Activation& /*unused*/) {}, Access::read);
    }
  }

  TracingOps::Pictures trace_tower() {
    const auto no_features = std::make_shared<const TileFeatures>();
    std::vector<SeenTile*> all;
    for (SeenTiles& own : tiles_) {
      for (SeenTile& tile : own) {
        tile.features = no_features;
        all.push_back(&tile);
      }
    }
    if (all.empty()) return {};
    LoadedTower& tower = loaded_.tower();
    const TowerInput step(tower.spec(), all);
    const BatchOptions unadjusted{options_.hooks};
    TracingOps ops(model_, tower.weights(*loaded_.backend), unadjusted, kTowerPrefix, step.segments,
                   instructions_);
    mark_hooks(ops, tower.sites(), true);
    TracingOps::Pictures pictures{run_tower(ops, tower.spec().tower, ops.input(step.pixels))};

    int64_t first = 0;
    for (int64_t index = 0; index < input_.sequences; ++index) {
      for (const SeenTile& tile : tiles_[index]) {
        for (int64_t token = 0; token < tile.tokens(); ++token) {
          pictures.to.push_back(index * length_ + tile.first + token);
          pictures.from.push_back(first + token);
        }
        first += step.tokens;
      }
    }
    return pictures;
  }

  const Model& model_;
  LoadedModel& loaded_;
  const BatchOptions& options_;
  const BatchInput& input_;
  std::span<const std::string> hooked_;
  int64_t length_;
  std::vector<SeenTiles> tiles_;
  std::vector<Instruction> instructions_;
};

}  // namespace

std::vector<Instruction> trace_pass(const Model& model, const BatchOptions& options,
                                    const BatchInput& input, std::span<const std::string> hooked) {
  const std::lock_guard lock(loaded_part(model).backend_mutex);
  return Tracer(model, options, input, hooked).trace();
}

}  // namespace bitlens
