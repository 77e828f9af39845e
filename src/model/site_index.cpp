#include "model/site_index.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/text/nearest.h"

namespace bitlens {

SiteIndex::SiteIndex(const Inventory& inventory, std::string family, std::string_view start)
    : family_(std::move(family)) {
  for (const PlacedPoint& placed : inventory.points) {
    const std::string prefix = placed.layer == kNoLayer
                                   ? std::string(start)
                                   : fmt::format("{}blocks.{}.", start, placed.layer);
    for (int64_t expert = 0; expert < std::max<int64_t>(placed.experts, 1); ++expert) {
      const std::string name = prefix + fmt::format(fmt::runtime(placed.point.name), expert);
      if (placed.point.is_listed) names_.push_back(name);
      const Entry entry{{placed.layer, placed.point.name, expert}, placed.point.needs};
      if (!entries_.emplace(name, entry).second)
        fail(
            "two activations of a {} model are named {}; two blocks in a layer need different "
            "BranchNames",
            family_, name);
    }
  }
}

std::vector<std::string> SiteIndex::names(const HookOptions& options) const {
  std::vector<std::string> usable;
  for (const std::string& name : names_) {
    if (entries_.at(name).exists(options)) usable.push_back(name);
  }
  return usable;
}

Site SiteIndex::find(std::string_view name, const HookOptions& options) const {
  const auto found = entries_.find(std::string(name));
  if (found == entries_.end()) {
    fail("this {} model has no activation named \"{}\"; the nearest are {}", family_, name,
         fmt::join(nearest_names(name, names_), ", "));
  }
  const Entry& entry = found->second;
  if (!entry.exists(options)) fail("{} exists only with {} on", name, entry.needs.name);
  return entry.site;
}

}  // namespace bitlens
