#pragma once

// Regular expressions with intersection, complement and look-ahead, and their derivatives
// (Brzozowski, 1964). The derivative of a term by a character matches what may follow it.

#include <map>
#include <tuple>

#include "bitlens/error.h"
#include "grammar/regular/characters.h"

namespace bitlens::grammar {

/// Thrown when a regular language takes too much work or too many states.
class TooIntricate : public Error {
 public:
  TooIntricate() : Error("it is too intricate to enforce") {}
};

using Term = int32_t;

/// Makes terms. Equal ones get one number, so that a term has finitely many derivatives.
class Terms {
 public:
  static constexpr Term kNothing = 0;
  static constexpr Term kEmptyText = 1;
  static constexpr Term kAnyText = 2;
  static constexpr Term kStart = 3;  ///< `^`

  Terms();

  Term one_of(const Characters& characters);
  Term then(Term first, Term second);
  Term either(const std::vector<Term>& terms) { return join(Kind::either, terms); }
  Term repeat(Term term, int32_t least, int32_t most);

  /// Matches the empty text where `rest` matches all that follows.
  Term ahead(Term rest) { return add({Kind::ahead, {rest}}); }

  /// The texts in which `term` matches anywhere.
  Term anywhere(Term term);

  // These are about a text to its end, so nothing may follow them.
  Term both(const std::vector<Term>& terms) { return join(Kind::both, terms); }
  Term negation(Term term);

  /// `is_first` says that no character came before.
  Term derive(Term term, int32_t character, bool is_first);
  bool may_end(Term term, bool is_first) { return derive(term, kEnd, is_first) == kAnyText; }

  /// The largest sets of characters that no term tells apart.
  std::vector<Characters> alphabet();

  int64_t work() const { return work_; }

 private:
  enum class Kind : uint8_t { fixed, one_of, then, either, repeat, ahead, both, negation };
  static constexpr int32_t kEnd = -1;

  struct Node {
    Kind kind;
    std::vector<Term> parts;
    int32_t least = 0;  ///< For one_of, the index of its set.
    int32_t most = 0;

    bool operator<(const Node& other) const {
      return std::tie(kind, least, most, parts) <
             std::tie(other.kind, other.least, other.most, other.parts);
    }
  };

  Term add(Node node);
  Term join(Kind kind, const std::vector<Term>& terms);
  Term derive_head(Term term, int32_t character, bool is_first, std::vector<Term>& opened);
  void spend(int64_t work);

  std::vector<const Node*> nodes_;
  std::map<Node, Term> numbers_;
  std::vector<Characters> sets_;
  std::map<Characters, Term> set_terms_;
  std::map<std::tuple<Term, int32_t, bool>, Term> derivatives_;
  int64_t work_ = 0;
  int depth_ = 0;
};

}  // namespace bitlens::grammar
