#include "grammar/regular/regex.h"

#include <fmt/format.h>

#include <cctype>
#include <charconv>

#include "base/text/utf8.h"

namespace bitlens::grammar {
namespace {

/// What \d, \w or \s holds. ECMAScript's are narrower than those of Python and Rust, so with
/// `is_generous` it is what any of them takes, and otherwise what all of them do.
Characters shorthand_class(char letter, bool is_generous) {
  if (!is_generous) {
    if (letter == 's') return Characters::of(" \t\n\r\f\v");
    Characters digits('0', '9');
    if (letter == 'd') return digits;
    return digits | Characters('a', 'z') | Characters('A', 'Z') | Characters::of("_");
  }
  static const Characters kSpaces = Characters::in_class(R"([\s\p{Z}\x1c-\x1f\x85\uFEFF])");
  static const Characters kDigits = Characters::in_class(R"(\p{Nd})");
  static const Characters kWords = Characters::in_class(R"([\p{L}\p{N}\p{M}\p{Pc}\p{Cn}])");
  return letter == 's' ? kSpaces : letter == 'd' ? kDigits : kWords;
}

class RegexParser {
 public:
  RegexParser(std::string_view pattern, Terms& terms, Rules& budget)
      : rest_(pattern), terms_(terms), budget_(budget) {}

  Term parse() {
    const Term whole = alternatives(0);
    require(rest_.empty());
    return terms_.anywhere(whole);
  }

  int64_t loosened() const { return loosened_; }

 private:
  static void require(bool condition) {
    if (!condition) throw TooIntricate();
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string_view take_through(char last) {
    const size_t end = rest_.find(last);
    require(end != std::string_view::npos);
    const std::string_view taken = rest_.substr(0, end + 1);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool is_at(std::string_view bytes) const {
    return !rest_.empty() && bytes.find(rest_[0]) != std::string_view::npos;
  }

  int32_t number(int base, size_t most_digits = std::string_view::npos) {
    const std::string_view digits = rest_.substr(0, most_digits);
    int32_t value = 0;
    const auto [end, problem] =
        std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    require(problem == std::errc() && value >= 0);
    rest_.remove_prefix(end - digits.data());
    return value;
  }

  Term loosely(Term term) {
    ++loosened_;
    return term;
  }

  Term alternatives(int depth) {
    constexpr int kDeepestGroup = 64;
    require(depth <= kDeepestGroup);
    std::vector<Term> branches;
    do {
      std::vector<Term> parts;
      while (!rest_.empty() && !is_at("|)")) parts.push_back(repeated(atom(depth)));
      Term branch = Terms::kEmptyText;
      for (; !parts.empty(); parts.pop_back()) branch = terms_.then(parts.back(), branch);
      branches.push_back(branch);
    } while (take("|"));
    return terms_.either(branches);
  }

  Term repeated(Term part) {
    int32_t least = 0;
    int32_t most = kUnbounded;
    if (take("+")) {
      least = 1;
    } else if (take("?")) {
      most = 1;
    } else if (take("{")) {
      least = most = number(10);
      if (take(",")) most = is_at("}") ? kUnbounded : number(10);
      require(take("}"));
    } else if (!take("*")) {
      return part;
    }
    take("?");  // Laziness does not change which texts match.
    return terms_.repeat(part, least, most);
  }

  Term atom(int depth) {
    if (take("(")) return group(depth + 1);
    if (take("[")) return terms_.one_of(bracketed());
    if (take(".")) return terms_.one_of(~(Characters::of("\r\n") | Characters(0x2028, 0x2029)));
    if (take("^") || take("\\A")) return Terms::kStart;
    if (take("$") || take("\\z") || take("\\Z")) return terms_.ahead(Terms::kEmptyText);
    if (take("\\b") || take("\\B")) return loosely(Terms::kEmptyText);
    if (rest_.size() > 1 && rest_[0] == '\\' && rest_[1] >= '1' && rest_[1] <= '9') {
      take("\\");
      number(10);
      return loosely(terms_.repeat(terms_.one_of(Characters::all()), 0, kUnbounded));
    }
    require(!is_at("*+?"));
    return terms_.one_of(single(false));
  }

  Term group(int depth) {
    const bool looks_behind = take("?<=") || take("?<!");
    const bool must_follow = !looks_behind && take("?=");
    const bool must_not_follow = !looks_behind && !must_follow && take("?!");
    if (take("?<") || take("?P<")) take_through('>');
    take("?:");
    const int64_t loosened_before = loosened_;
    const Term inside = alternatives(depth);
    require(take(")"));
    if (looks_behind || (must_not_follow && loosened_ > loosened_before))
      return loosely(Terms::kEmptyText);
    if (!must_follow && !must_not_follow) return inside;
    const Term rest = terms_.then(inside, Terms::kAnyText);
    return terms_.ahead(must_follow ? rest : terms_.negation(rest));
  }

  /// One character, or an escape. `is_negated` says that it stands in `[^...]`.
  Characters single(bool is_negated) {
    const bool is_escape = take("\\");
    require(!rest_.empty());
    const Character next = first_character(rest_);
    take(next.bytes);
    if (!is_escape || next.code > 0x7F || std::isalnum(next.code) == 0)
      return {next.code, next.code};
    const auto letter = static_cast<char>(next.code);
    switch (letter) {
      case 'd':
      case 's':
      case 'w': return shorthand_class(letter, is_negated);
      case 'D':
      case 'S':
      case 'W': return ~shorthand_class(static_cast<char>(std::tolower(letter)), !is_negated);
      case 'p':
      case 'P': return property(letter);
      case 'x':
      case 'u': return by_code(letter == 'x' ? 2 : 4);
      default: break;
    }
    const size_t index = std::string_view("nrtfvb0").find(letter);
    require(index != std::string_view::npos);
    return Characters::of(std::string_view("\n\r\t\f\v\b\0", 7).substr(index, 1));
  }

  Characters property(char letter) {
    constexpr size_t kCostOfTryingEveryCharacter = 400'000;
    require(is_at("{"));
    budget_.spend(kCostOfTryingEveryCharacter);
    return Characters::in_class(fmt::format("\\{}{}", letter, take_through('}')));
  }

  Characters by_code(size_t digits) {
    const size_t left = rest_.size();
    const int32_t code = number(16, digits);
    require(left - rest_.size() == digits);
    return {code, code};
  }

  int32_t only_code(const Characters& characters) const {
    const std::vector<Characters::Range>& ranges = characters.ranges();
    return ranges.size() == 1 && ranges[0].first == ranges[0].second ? ranges[0].first : -1;
  }

  Characters bracketed() {
    const bool is_negated = take("^");
    std::vector<Characters::Range> listed;
    while (!take("]")) {
      require(!rest_.starts_with("[:"));
      Characters item = single(is_negated);
      if (only_code(item) >= 0 && !rest_.starts_with("-]") && take("-")) {
        item = {only_code(item), only_code(single(is_negated))};
        require(!item.empty());
      }
      budget_.spend(8 * item.ranges().size());
      listed.insert(listed.end(), item.ranges().begin(), item.ranges().end());
    }
    const Characters all(std::move(listed));
    return is_negated ? ~all : all;
  }

  std::string_view rest_;
  Terms& terms_;
  Rules& budget_;
  int64_t loosened_ = 0;  ///< How many parts match more than they should.
};

}  // namespace

Term parse_regex(std::string_view pattern, Terms& terms, Rules& budget, bool& is_exact) {
  RegexParser parser(pattern, terms, budget);
  const Term term = parser.parse();
  if (parser.loosened() > 0) is_exact = false;
  return term;
}

std::string escape_regex(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    if (std::ispunct(static_cast<unsigned char>(byte)) != 0) escaped += '\\';
    escaped += byte;
  }
  return escaped;
}

}  // namespace bitlens::grammar
