#pragma once

#include <map>

#include "bitlens/array.h"
#include "model/site_index.h"

namespace bitlens {

/// Hooks, by the site that each is attached to.
class HookSet {
 public:
  void add(Site site, std::string_view name, Hook hook, Access access);
  void clear() { sites_.clear(); }

  bool empty() const { return sites_.empty(); }
  bool contains(Site site) const { return sites_.contains(site); }
  bool edits(Site site) const { return contains(site) && sites_.at(site).edits; }

  /// Whether there is any at a point of a layer, for whichever expert.
  bool any_at(int64_t layer, std::string_view point) const;

  /// Whether there is any in `layer` or a later one.
  bool any_from(int64_t layer) const { return sites_.lower_bound({layer}) != sites_.end(); }

  /// Calls the hooks of a site in turn, and returns what they leave: `array`, or a replacement.
  Array call(Site site, Array array, int64_t first_position) const;

 private:
  struct SiteHooks {
    std::string name;
    std::vector<Hook> hooks;
    bool edits = false;
  };

  std::map<Site, SiteHooks> sites_;
};

}  // namespace bitlens
