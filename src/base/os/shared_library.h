#pragma once

#include <string>
#include <vector>

namespace bitlens {

/// A library that is opened at run time, and stays open.
class SharedLibrary {
 public:
  /// Opens the first of `names` that can be. Throws if none can.
  explicit SharedLibrary(const std::vector<std::string>& names);

  /// Throws if it has no such function.
  template <class Function>
  void find(const char* name, Function*& function) const {
    function = reinterpret_cast<Function*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  void* handle_ = nullptr;
};

}  // namespace bitlens
