#pragma once

#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "model/inventory.h"

namespace bitlens {

/// Where a hook attaches: a point in one layer, or outside the layers.
struct Site {
  int64_t layer = kNoLayer;
  std::string_view point;  ///< HookPoint::name
  int64_t expert = 0;      ///< For the points within an expert.

  bool operator<(const Site& other) const {
    return std::tie(layer, point, expert) < std::tie(other.layer, other.point, other.expert);
  }
};

/// The sites of a model, by TransformerLens's names, such as "blocks.3.attn.hook_z".
class SiteIndex {
 public:
  explicit SiteIndex(const ModelSpec& spec) : SiteIndex(take_inventory(spec), spec.family, "") {}

  /// Every name starts with `start`.
  SiteIndex(const Inventory& inventory, std::string family, std::string_view start);

  /// In the order of a pass.
  std::vector<std::string> names(const HookOptions& options) const;

  /// Throws if the model has no such site, or has it only with another option.
  Site find(std::string_view name, const HookOptions& options) const;

 private:
  struct Entry {
    Site site;
    HookFlag needs;

    bool exists(const HookOptions& options) const {
      return needs.is_on == nullptr || options.*needs.is_on;
    }
  };

  std::string family_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace bitlens
