#include "grammar/string_pattern.h"

#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/text/utf8.h"

namespace bitlens::grammar {
namespace {

constexpr int kDeepestGroup = 64;

/// Characters of ASCII, and either all others or none.
struct Characters {
  ByteSet ascii;
  bool has_others = false;

  Characters inverse() const { return {~ascii & bytes_between(0, 0x7F), !has_others}; }
};

class PatternParser {
 public:
  PatternParser(std::string_view pattern, const JsonRules& json)
      : rest_(pattern), json_(json), rules_(json.rules) {}

  RuleId parse() {
    const RuleId whole = alternatives(0);
    if (!rest_.empty()) reject();
    return whole;
  }

 private:
  [[noreturn]] void reject() const {
    if (rest_.empty()) fail("the pattern ends too soon");
    fail("the pattern cannot be enforced from \"{}\" on", repair_utf8(rest_.substr(0, 20)));
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  bool is_at(std::string_view bytes) const {
    return !rest_.empty() && bytes.find(rest_[0]) != std::string_view::npos;
  }

  RuleId alternatives(int depth) {
    if (depth > kDeepestGroup) reject();
    std::vector<RuleId> branches;
    do {
      if (depth == 0) take("^");
      std::vector<RuleId> parts;
      while (!rest_.empty() && !is_at("|)$")) parts.push_back(repeated(atom(depth)));
      if (depth == 0) take("$");
      branches.push_back(rules_.sequence(parts));
    } while (take("|"));
    return rules_.choice(branches);
  }

  int32_t count() {
    uint16_t value = 0;
    const auto [end, problem] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (problem != std::errc()) reject();
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  RuleId repeated(RuleId part) {
    int32_t least = 0;
    int32_t most = kUnbounded;
    if (take("+")) {
      least = 1;
    } else if (take("?")) {
      most = 1;
    } else if (take("{")) {
      least = most = count();
      if (take(",")) most = is_at("}") ? kUnbounded : count();
      if (!take("}")) reject();
    } else if (!take("*")) {
      return part;
    }
    take("?");  // Laziness does not change what matches whole.
    return rules_.repeat(part, least, most);
  }

  RuleId atom(int depth) {
    if (take("(?:") || take("(")) {
      const RuleId group = alternatives(depth + 1);
      if (!take(")")) reject();
      return group;
    }
    if (take("[")) return in_json_string(bracketed());
    // ECMAScript's line ends include two beyond ASCII, so a dot keeps within it.
    if (take(".")) return in_json_string({Characters{bytes_in("\r\n")}.inverse().ascii});
    if (is_at("^*+?{")) reject();
    if (const std::string_view wide = character_at(rest_, 0); wide.size() > 1) {
      take(wide);
      return rules_.text(wide);
    }
    return in_json_string({single()});
  }

  /// One character of ASCII, or an escape.
  ByteSet single() {
    const bool is_escape = take("\\");
    if (rest_.empty() || static_cast<unsigned char>(rest_[0]) > 0x7F) reject();
    const ByteSet digits = bytes_between('0', '9');
    const ByteSet word = digits | bytes_between('a', 'z') | bytes_between('A', 'Z') | bytes_in("_");
    const ByteSet spaces = bytes_in(" \t\n\r\f\v");
    const std::map<char, ByteSet> escapes = {
        {'d', digits},         {'D', ~digits},        {'w', word},
        {'W', ~word},          {'s', spaces},         {'S', ~spaces},
        {'n', bytes_in("\n")}, {'r', bytes_in("\r")}, {'t', bytes_in("\t")}};
    ByteSet bytes = bytes_in(rest_.substr(0, 1));
    if (is_escape && std::isalnum(rest_[0]) != 0) {
      if (!escapes.contains(rest_[0])) reject();
      bytes = escapes.at(rest_[0]) & bytes_between(0, 0x7F);
    }
    rest_.remove_prefix(1);
    return bytes;
  }

  int only_byte(const ByteSet& bytes) const {
    if (bytes.count() != 1) reject();
    int byte = 0;
    while (!bytes[byte]) ++byte;
    return byte;
  }

  Characters bracketed() {
    const bool is_negated = take("^");
    Characters listed;
    while (!take("]")) {
      ByteSet bytes = single();
      // What \s and the like hold beyond ASCII must stay out of their inverse.
      listed.has_others |= is_negated && bytes.count() > 1;
      if (bytes.count() == 1 && !rest_.starts_with("-]") && take("-"))
        bytes = bytes_between(only_byte(bytes), only_byte(single()));
      listed.ascii |= bytes;
    }
    return is_negated ? listed.inverse() : listed;
  }

  /// One of `characters`, as a JSON string holds it. Rare control codes are left out.
  RuleId in_json_string(const Characters& characters) {
    constexpr std::string_view kEscaped = "\"\\\n\r\t";
    constexpr std::string_view kEscapes[] = {"\\\"", "\\\\", "\\n", "\\r", "\\t"};
    std::vector<RuleId> forms = {
        rules_.byte(characters.ascii & bytes_between(' ', '~') & ~bytes_in(kEscaped))};
    for (size_t index = 0; index < kEscaped.size(); ++index) {
      if (characters.ascii[kEscaped[index]]) forms.push_back(rules_.text(kEscapes[index]));
    }
    if (characters.has_others) forms.push_back(json_.wide_character);
    return rules_.choice(forms);
  }

  std::string_view rest_;
  const JsonRules& json_;
  Rules& rules_;
};

std::map<std::string, std::string, std::less<>> format_patterns() {
  const std::string leap_year =
      R"(\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)";
  const std::string day =
      R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
  const std::string date = fmt::format(R"(([1-9]\d{{3}}-({})|({})-02-29))", day, leap_year);
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = clock + R"(:[0-5]\d(\.\d{1,6})?(Z|[+-])" + clock + ")";
  const std::string label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,28}[a-zA-Z0-9])?";
  const std::string host = "(" + label + R"(\.){1,6}[a-z]{2,20})";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  return {{"date", date},
          {"time", time},
          {"date-time", date + "T" + time},
          {"email", R"([\w+-]{1,20}(\.[\w+-]{1,20}){0,2}@)" + host},
          {"hostname", host},
          {"ipv4", octet + R"((\.)" + octet + "){3}"},
          {"ipv6", "[0-9a-f]{1,4}(:[0-9a-f]{1,4}){7}"},
          {"uri", "https?://" + host + R"((/[\w./~?&=+-]{0,200})?)"},
          {"uuid", "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"}};
}

}  // namespace

RuleId compile_pattern(std::string_view pattern, const JsonRules& json) {
  return PatternParser(pattern, json).parse();
}

RuleId compile_format(std::string_view format, const JsonRules& json) {
  static const auto patterns = format_patterns();
  const auto found = patterns.find(format);
  if (found == patterns.end()) fail("the format \"{}\" cannot be enforced", format);
  return compile_pattern(found->second, json);
}

}  // namespace bitlens::grammar
