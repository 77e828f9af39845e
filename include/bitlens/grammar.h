#pragma once

#include <memory>
#include <string_view>

#include "bitlens/error.h"

namespace bitlens {

namespace grammar {
class Rules;
}

/// Ends a reply that breaks a part of its schema which could not be enforced while sampling.
class InvalidReply : public Error {
 public:
  using Error::Error;
};

/// A set of texts to which a reply is held while it is sampled. Copies are cheap.
class Grammar {
 public:
  /// The JSON that a schema allows. Throws, naming it, for a faulty or unsupported keyword.
  static Grammar from_json_schema(std::string_view schema);

  explicit Grammar(std::shared_ptr<const grammar::Rules> rules);

  /// Whether `text` is one of the texts.
  bool matches(std::string_view text) const;

  const std::shared_ptr<const grammar::Rules>& rules() const { return rules_; }

 private:
  std::shared_ptr<const grammar::Rules> rules_;
};

}  // namespace bitlens
