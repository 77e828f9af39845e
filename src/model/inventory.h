#pragma once

// Flat lists of what a spec holds, from one walk, for the code that treats all blocks alike.

#include <string_view>
#include <variant>

#include "bitlens/inspect.h"
#include "bitlens/modules.h"
#include "model/spec.h"

namespace bitlens {

/// In place of a layer's number, for what comes before or after the layers.
constexpr int64_t kNoLayer = -1;

/// A matrix and what it is for: "embedding", "positions", "head", "q", "k", "gate" and so on.
struct RoleSpec {
  std::string_view role;
  const LinearSpec* linear;
};

/// Planes that read one input.
struct ProjectionSpec {
  std::optional<int64_t> layer;
  std::vector<RoleSpec> planes;
  double share = 1;  ///< Of the tokens that go through it: below 1 for an expert, 0 for a table.
  std::string_view stage;    ///< What a profile charges its time to.
  bool feeds_state = false;  ///< Some state comes after it, so no token of a prompt can skip it.
};

/// A matrix or a norm, under the name that users know it by.
struct Module {
  ModuleInfo info;
  const LinearSpec* linear = nullptr;
  const NormSpec* norm = nullptr;
};

/// A hook point in its layer.
struct PlacedPoint {
  int64_t layer = kNoLayer;
  HookPoint point;
  int64_t experts = 0;  ///< Above 0, each of so many experts has one.
};

/// The keys and values that a layer attends to.
struct KvCacheSpec {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
  int64_t window = 0;                   ///< 0: none.
  std::optional<int64_t> source_layer;  ///< They are that layer's, and not its own.
  /// Above 0, no values are stored: a value is the first so many elements of its key.
  int64_t latent_width = 0;

  int64_t value_width() const { return latent_width > 0 ? latent_width : head_width; }
};

/// Names a block's state.
struct StateId {
  int64_t layer = kNoLayer;
  std::string_view name;  ///< Empty for the layer's KV cache.

  bool operator==(const StateId&) const = default;
};

/// An f32 matrix that a recurrence carries from token to token. It starts as zeros.
struct RecurrentStateSpec {
  StateId id;
  int64_t rows = 0;
  int64_t columns = 0;
  std::string_view stage;  ///< What a profile charges the recurrence's time to.
};

/// The hook point at which a projection's output can be compared between two checkpoints.
struct ProjectionOutput {
  std::string_view role;  ///< Its name within a layer, such as "attn.q".
  HookPoint point;
  size_t branch = 0;
};

/// A setting that a rewritten checkpoint must keep, and that neither shapes nor traits show.
struct Setting {
  std::string_view description;
  std::variant<float, bool, std::string_view> value;
};

struct LayerInventory {
  LayerTraits traits;
  int64_t head_width = 0;  ///< Of what each head of attention gives.
  int64_t mlp_width = 0;
  std::optional<KvCacheSpec> kv_cache;
  const RopeSpec* rope = nullptr;
  std::vector<Setting> settings;
  std::vector<HookPoint> projection_inputs;
  std::vector<ProjectionOutput> projection_outputs;
};

/// It points into the spec, which must outlive it. Lists are in the order of a pass, unless noted.
struct Inventory {
  /// In the order of checkpoints: the embedding and the head first, and experts after an MLP.
  std::vector<ProjectionSpec> projections;
  std::vector<const NormSpec*> norms;
  std::vector<const ArraySpec*> arrays;
  std::vector<const std::vector<ExpertSpec>*> expert_sets;
  std::vector<Module> modules;
  std::vector<PlacedPoint> points;
  std::vector<RecurrentStateSpec> recurrent_states;
  std::vector<LayerInventory> layers;
  /// Past this state, a token goes on only if its output is wanted.
  StateId last_state;

  /// Whether some layer attends to the keys and values of another.
  bool shares_keys() const;

  /// The most tokens that LongRoPE counts as a short sequence.
  int64_t longest_short_rope() const;
};

Inventory take_inventory(const ModelSpec& spec);

ModelShape shape_of(const ModelSpec& spec);

/// The sizes that the layers show.
ModelShape shape_of(const Inventory& inventory);

ModelTraits traits_of(const ModelSpec& spec, const Inventory& inventory);

}  // namespace bitlens
