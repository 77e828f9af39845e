#include "base/os/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace bitlens {

SharedLibrary::SharedLibrary(const std::vector<std::string>& names) {
  std::string problem;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    problem += fmt::format("{}{}", problem.empty() ? "" : "; ", dlerror());
  }
  fail("{}", problem);
}

void* SharedLibrary::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail("the function {} is missing from its library", name);
  return address;
}

}  // namespace bitlens
