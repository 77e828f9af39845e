#include "forward/runtime/hook_set.h"

#include "base/error.h"

namespace bitlens {

void HookSet::add(Site site, std::string_view name, Hook hook, Access access) {
  if (!hook) fail("the hook for {} is empty", name);
  SiteHooks& entry = sites_[site];
  entry.name = name;
  entry.hooks.push_back(std::move(hook));
  entry.edits |= access == Access::edit;
}

bool HookSet::any_at(int64_t layer, std::string_view point) const {
  const auto found = sites_.lower_bound({layer, point});
  return found != sites_.end() && found->first.layer == layer && found->first.point == point;
}

Array HookSet::call(Site site, Array array, int64_t first_position) const {
  const SiteHooks& entry = sites_.at(site);
  for (const Hook& hook : entry.hooks) {
    Activation activation{entry.name, array.shape, first_position, array.values, array.storage};
    hook(activation);
    if (activation.values.size() != array.values.size()) {
      fail("a hook on {} left {} values in place of {}", entry.name, activation.values.size(),
           array.values.size());
    }
    if (activation.values.data() != array.values.data()) {
      array.values = activation.values;
      array.storage = std::move(activation.storage);
    }
  }
  return array;
}

}  // namespace bitlens
