#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace bitlens::jinja {

class Object;

/// The most bytes in one string or list, and so in the output.
constexpr size_t kMaxValueBytes = size_t{64} << 20;
/// Work is counted in bytes allocated or scanned, so this bounds both time and memory.
constexpr uint64_t kMaxWork = uint64_t{1} << 30;
/// The work charged for evaluating one node or visiting one element.
constexpr uint64_t kStepWork = 32;

/// The allowance and the objects of one rendering. It is found through the thread, so that every
/// operation on values is charged without each one carrying it as an argument.
class Sandbox {
 public:
  Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  /// Charges this thread's sandbox, if it has one. Throws when the allowance runs out.
  static void spend(uint64_t work);

  /// Keeps `object` until the rendering ends. Objects can refer to each other in cycles and long
  /// chains, which reference counts would leak or free by unbounded recursion.
  static Object* keep(std::unique_ptr<Object> object);

 private:
  uint64_t work_left_ = kMaxWork;
  std::vector<std::unique_ptr<Object>> objects_;
};

/// Throws unless `count` elements of `element_bytes` fit in one value.
void check_size(uint64_t count, uint64_t element_bytes = 1);

/// Appends `more` to `text`, within the limits on size and work.
void append(std::string& text, std::string_view more);

/// `text`, `count` times over, within the sandbox's limits.
std::string repeat(std::string_view text, int64_t count);

/// Counts one level of recursion in `depth` while it lives. Throws beyond `limit`.
class DepthGuard {
 public:
  DepthGuard(int& depth, int limit);
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;
  ~DepthGuard() { --depth_; }

 private:
  int& depth_;
};

}  // namespace bitlens::jinja
