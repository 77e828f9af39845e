#pragma once

#include <initializer_list>
#include <string_view>

#include "model/inventory.h"

namespace bitlens {

/// As LayerTraits::nonlinearity spells it.
std::string_view to_string(Nonlinearity f);

/// What a block tells of itself, in the order in which it runs. The loader, the caches, the hook
/// names, the module names, the costs and `compare` all follow from this.
class Walk {
 public:
  struct Plane {
    std::string_view module;   ///< Its name in Model::modules(), less "blocks.N.".
    std::string_view role;     ///< Its name in `inspect` and in recipes.
    const LinearSpec* linear;  ///< Null: the block has no such plane.
  };

  /// Names the work that follows, for profiles.
  void stage(std::string_view name) { stage_ = name; }

  // Parts. Absent ones are passed over.

  /// Matrices that read one input.
  void projection(std::initializer_list<Plane> planes);

  /// A matrix whose rows are looked up.
  void table(const Plane& table);

  /// A second module name for a matrix that is listed already.
  void alias(std::string_view module, const LinearSpec& linear);

  void norm(std::string_view module, const NormSpec& norm, const NormPoints& points = {});
  void norm(std::string_view module, const std::optional<NormSpec>& norm,
            const NormPoints& points = {});
  void array(const ArraySpec& array) { found_.arrays.push_back(&array); }
  void rope(const RopeSpec& rope);

  /// `module`.router, and `module`.experts.E, of which each token goes through `active`.
  void experts(std::string_view module, const LinearSpec& router,
               const std::vector<ExpertSpec>& experts, int64_t active);

  // Hook points.

  void points(std::initializer_list<HookPoint> points);

  /// Points that each of `experts` experts has.
  void points(const ExpertPoints& points, int64_t experts);

  /// Marks the point that holds the input of the block's last projection. `compare` puts the
  /// reference's values there.
  void projection_input(const HookPoint& point) { layer().projection_inputs.push_back(point); }

  /// Marks the point at which `compare` measures the projection named `role`.
  void projection_output(std::string_view role, const HookPoint& point);

  // State.

  void kv_cache(const KvCacheSpec& cache);

  /// An f32 `[rows, columns]` for each sequence, which Ops finds by `name`.
  void recurrent_state(std::string_view name, int64_t rows, int64_t columns);

  // Settings.

  /// What is known of the current layer, for a block to add to.
  LayerInventory& layer() { return found_.layers.back(); }
  void nonlinearity(Nonlinearity f);
  void setting(const Setting& setting) { layer().settings.push_back(setting); }

  // For whatever holds the blocks.

  void stack(const StackSpec& stack);
  Inventory finish() &&;

 private:
  void branch(const Branch& branch);
  void add_projection(std::span<const Plane> planes, double share, std::string_view within = {});
  void add_state(std::string_view name);
  std::string full_name(std::string_view module) const;

  Inventory found_;
  int64_t layer_ = kNoLayer;
  size_t branch_ = 0;
  std::string_view stage_;
  size_t projections_before_state_ = 0;
  std::vector<ProjectionSpec> routed_;  ///< Those of the block's experts, which are listed last.
};

}  // namespace bitlens
