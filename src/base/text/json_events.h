#pragma once

// JSON as a stream of events, for a reader that builds something other than a tree.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/text/json.h"

namespace bitlens {

/// The keys of an object that keeps their order, where finding one is a linear search.
constexpr size_t kMostOrderedKeys = 4096;

/// An integer is a uint64_t unless it has a minus sign. A string lasts only as long as its event.
using JsonScalar = std::variant<std::nullptr_t, bool, int64_t, uint64_t, double, std::string_view>;

enum class JsonContainer : uint8_t { array, object };

/// Is told the parts of a JSON text, in order. It may throw to stop the parser.
class JsonListener {
 public:
  virtual ~JsonListener() = default;

  virtual void scalar(const JsonScalar& value) = 0;
  virtual void key(std::string_view name) = 0;
  virtual void open(JsonContainer container) = 0;
  virtual void close() = 0;
};

/// Parses `text`. Throws an Error if it is not JSON, is nested too deep, has too many values, or
/// has an object with more than `most_keys` keys.
void read_json_events(std::string_view text, JsonListener& listener, size_t most_keys = SIZE_MAX);

/// Builds the Json or OrderedJson that it is told of.
template <class Tree>
class JsonBuilder final : public JsonListener {
 public:
  JsonBuilder();

  void scalar(const JsonScalar& value) override;
  void key(std::string_view name) override;
  void open(JsonContainer container) override;
  void close() override;

  const std::shared_ptr<Tree>& root() const { return root_; }

 private:
  Tree& next_value();

  std::shared_ptr<Tree> root_;
  std::vector<Tree*> open_containers_;  ///< Outermost first.
  std::string key_;
};

extern template class JsonBuilder<Json>;
extern template class JsonBuilder<OrderedJson>;

}  // namespace bitlens
