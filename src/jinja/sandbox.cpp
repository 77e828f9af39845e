#include "jinja/sandbox.h"

#include <cassert>

#include "base/error.h"
#include "jinja/value.h"

namespace bitlens::jinja {
namespace {

thread_local Sandbox* current_sandbox = nullptr;

}  // namespace

Sandbox::Sandbox() {
  assert(current_sandbox == nullptr);
  current_sandbox = this;
}

Sandbox::~Sandbox() { current_sandbox = nullptr; }

void Sandbox::spend(uint64_t work) {
  if (current_sandbox == nullptr) return;
  if (work > current_sandbox->work_left_) fail("the template does too much work");
  current_sandbox->work_left_ -= work;
}

Object* Sandbox::keep(std::unique_ptr<Object> object) {
  assert(current_sandbox != nullptr);
  constexpr uint64_t kObjectBytes = 256;
  spend(kObjectBytes);
  return current_sandbox->objects_.emplace_back(std::move(object)).get();
}

void check_size(uint64_t count, uint64_t element_bytes) {
  if (element_bytes != 0 && count > kMaxValueBytes / element_bytes) {
    fail("the template makes a value or output larger than {} MiB", kMaxValueBytes >> 20);
  }
}

void append(std::string& text, std::string_view more) {
  check_size(text.size() + more.size());
  Sandbox::spend(more.size() + 1);
  text += more;
}

std::string repeat(std::string_view text, int64_t count) {
  std::string result;
  if (text.empty() || count <= 0) return result;
  check_size(count, text.size());
  for (int64_t i = 0; i < count; ++i) append(result, text);
  return result;
}

DepthGuard::DepthGuard(int& depth, int limit) : depth_(depth) {
  if (depth >= limit) fail("the template nests or recurses more than {} levels deep", limit);
  ++depth;
}

}  // namespace bitlens::jinja
