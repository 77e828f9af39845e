#pragma once

#include <memory>
#include <string_view>

namespace bitlens {

namespace grammar {
class Rules;
}

/// A set of texts to which a reply is held while it is sampled. Copies are cheap.
class Grammar {
 public:
  /// The JSON that a schema allows. Throws, naming it, for a keyword that cannot be enforced.
  static Grammar from_json_schema(std::string_view schema);

  explicit Grammar(std::shared_ptr<const grammar::Rules> rules);

  /// Whether `text` is one of the texts.
  bool matches(std::string_view text) const;

  const std::shared_ptr<const grammar::Rules>& rules() const { return rules_; }

 private:
  std::shared_ptr<const grammar::Rules> rules_;
};

}  // namespace bitlens
