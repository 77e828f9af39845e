#include "model/module_index.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text/nearest.h"

namespace bitlens {

ModuleIndex::ModuleIndex(const ModelSpec& spec) : modules_(take_inventory(spec).modules) {
  for (size_t place = 0; place < modules_.size(); ++place)
    places_.emplace(modules_[place].info.name, place);
}

const Module& ModuleIndex::find(std::string_view name) const {
  if (const auto found = places_.find(std::string(name)); found != places_.end())
    return modules_[found->second];
  std::vector<std::string> names;
  names.reserve(modules_.size());
  for (const Module& module : modules_) names.push_back(module.info.name);
  fail("this model has no module named \"{}\"; the nearest are {}", name,
       fmt::join(nearest_names(name, names), ", "));
}

}  // namespace bitlens
