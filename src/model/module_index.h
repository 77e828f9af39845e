#pragma once

#include <unordered_map>
#include <vector>

#include "model/inventory.h"

namespace bitlens {

/// The matrices and norms of a model, by the names of ModuleInfo.
class ModuleIndex {
 public:
  explicit ModuleIndex(const ModelSpec& spec);

  const std::vector<Module>& all() const { return modules_; }

  /// Throws if the model has no such module.
  const Module& find(std::string_view name) const;

 private:
  std::vector<Module> modules_;
  std::unordered_map<std::string, size_t> places_;
};

}  // namespace bitlens
