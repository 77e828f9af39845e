#include "grammar/json_rules.h"

#include <nlohmann/json.hpp>

#include "base/text/utf8.h"

namespace bitlens::grammar {
namespace {

constexpr int32_t kDeepestIndent = 40;
constexpr int32_t kLongestDigits = 80;

/// The bytes that spell a digit, which so many more follow.
using DigitSpelling = std::function<ByteSet(int32_t digit, int following)>;

/// The numerals of `values`, with so many digits of so many bits.
RuleId numerals_of(const Characters& values, int digits, int bits, const DigitSpelling& spell,
                   Rules& rules) {
  if (digits == 0) return rules.text("");
  const int32_t unit = 1 << (bits * (digits - 1));
  std::map<Characters, ByteSet> by_rest;
  for (int32_t digit = 0; !values.empty() && digit * unit <= values.ranges().back().second; ++digit)
    by_rest[values.window(digit * unit, unit)] |= spell(digit, digits - 1);
  by_rest.erase(Characters());
  std::vector<RuleId> forms;
  forms.reserve(by_rest.size());
  for (const auto& [rest, first] : by_rest) {
    forms.push_back(digits == 1
                        ? rules.byte(first)
                        : rules.sequence({rules.byte(first),
                                          numerals_of(rest, digits - 1, bits, spell, rules)}));
  }
  return forms.size() == 1 ? forms[0] : rules.choice(forms);
}

void add_utf8_forms(const Characters& characters, Rules& rules, std::vector<RuleId>& forms) {
  constexpr int32_t kStarts[] = {0, 0x80, 0x800, 0x10000, Characters::kLast + 1};
  constexpr int32_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
  for (int more = 0; more < 4; ++more) {
    const Characters part =
        characters & Characters(kStarts[more], kStarts[more + 1] - 1) & ~surrogates();
    const auto spell = [&](int32_t digit, int following) {
      return ByteSet().set(digit | (following == more ? kLeads[more] : 0x80));
    };
    if (!part.empty()) forms.push_back(numerals_of(part, more + 1, 6, spell, rules));
  }
}

void add_escapes(const Characters& characters, Rules& rules, std::vector<RuleId>& forms) {
  constexpr std::string_view kEscaped = "\"\\/\b\f\n\r\t";
  ByteSet letters;
  for (size_t index = 0; index < kEscaped.size(); ++index)
    letters["\"\\/bfnrt"[index]] = characters.contains(kEscaped[index]);
  if (letters.any()) forms.push_back(rules.sequence({rules.text("\\"), rules.byte(letters)}));

  const auto by_code = [&](const Characters& codes) {
    const auto spell = [](int32_t digit, int /*following*/) {
      return ByteSet().set("0123456789abcdef"[digit]).set("0123456789ABCDEF"[digit]);
    };
    return rules.sequence({rules.text("\\u"), numerals_of(codes, 4, 4, spell, rules)});
  };
  // Nothing escapes a letter or a digit, so a set of them alone is spared the rules.
  const Characters plain = Characters('0', '9') | Characters('a', 'z') | Characters('A', 'Z');
  if (!(characters & ~plain).empty())
    forms.push_back(by_code(characters & Characters(0, 0xFFFF) & ~surrogates()));
  if ((~characters & Characters(0x10000, Characters::kLast)).empty())
    forms.push_back(rules.sequence({by_code({0xD800, 0xDBFF}), by_code({0xDC00, 0xDFFF})}));
}

/// An exponent that could not overflow a double.
RuleId exponent_rule(Rules& rules) {
  const auto one_of = [&](std::string_view bytes) { return rules.byte(bytes_in(bytes)); };
  const RuleId digit = one_of("0123456789");
  const RuleId upwards = rules.sequence(
      {rules.optional(one_of("+")), rules.optional(one_of("01")), rules.repeat(digit, 1, 2)});
  const RuleId downwards = rules.sequence({one_of("-"), rules.repeat(digit, 1, 3)});
  return rules.sequence({one_of("eE"), rules.choice({upwards, downwards})});
}

}  // namespace

JsonRules::JsonRules(Rules& grammar, Notation spelling)
    : rules(grammar), notation(std::move(spelling)) {
  const auto one_of = [&](std::string_view bytes) { return rules.byte(bytes_in(bytes)); };
  const RuleId new_line =
      rules.sequence({rules.text("\n"), rules.repeat(one_of(" \t"), 0, kDeepestIndent)});
  space = rules.optional(rules.choice({rules.text(" "), new_line}));
  comma = rules.sequence({rules.text(","), space});

  string = quoted(notation.has_escapes ? rules.repeat(character(Characters::all()), 0)
                                       : rules.without(notation.not_in_strings));
  if (notation.takes_python && notation.has_escapes) {
    const RuleId inside =
        rules.choice({character(~Characters::of("'")), rules.text("\""), rules.text("\\'")});
    string =
        rules.choice({string, rules.sequence({one_of("'"), rules.repeat(inside, 0), one_of("'")})});
  }
  const Characters in_bare_key = ~(Characters(0, ' ') | Characters::of("\"'\\{}[]<>,:"));
  any_key = notation.quotes_keys ? string : rules.repeat(character(in_bare_key), 1);

  const RuleId digit = one_of("0123456789");
  const RuleId positive =
      rules.sequence({one_of("123456789"), rules.repeat(digit, 0, kLongestDigits - 1)});
  integer = rules.sequence({rules.optional(one_of("-")), rules.choice({one_of("0"), positive})});
  const RuleId fraction = rules.sequence({one_of("."), rules.repeat(digit, 1, kLongestDigits)});
  number =
      rules.sequence({integer, rules.optional(fraction), rules.optional(exponent_rule(rules))});
  boolean = rules.choice({word("true", "True"), word("false", "False")});
  null = word("null", "None");

  any_value = rules.declare();
  any_object = in_braces(list(member(any_key, any_value), 0, kUnbounded));
  const RuleId any_array = in_brackets(list(any_value, 0, kUnbounded));
  for (const RuleId kind : {any_object, any_array, string, number, boolean, null})
    rules.extend(any_value, kind);
}

RuleId JsonRules::word(std::string_view in_json, std::string_view in_python) const {
  return notation.takes_python ? rules.choice({rules.text(in_json), rules.text(in_python)})
                               : rules.text(in_json);
}

RuleId JsonRules::quoted(RuleId characters) const {
  return rules.sequence({rules.text(notation.quote), characters, rules.text(notation.quote)});
}

RuleId JsonRules::character(const Characters& characters) const {
  if (const auto known = characters_.find(characters); known != characters_.end())
    return known->second;
  std::vector<RuleId> forms;
  const Characters escaped = Characters(0, 0x1F) | Characters::of("\"\\");
  add_utf8_forms(notation.has_escapes ? characters & ~escaped : characters, rules, forms);
  if (notation.has_escapes) add_escapes(characters, rules, forms);
  return characters_[characters] = forms.size() == 1 ? forms[0] : rules.choice(forms);
}

RuleId JsonRules::spell(const std::string& text) const {
  std::vector<RuleId> parts;
  for (std::string_view rest = text; !rest.empty();) {
    const Character next = first_character(rest);
    const bool is_plain =
        next.code >= ' ' && next.code < 0x7F && next.code != '"' && next.code != '\\';
    if (next.code > 0xFFFF && notation.has_escapes) {
      const std::string pair = OrderedJson(next.bytes).dump(-1, ' ', true).substr(1, 12);
      parts.push_back(rules.choice({rules.text(next.bytes), rules.text(pair)}));
    } else {
      parts.push_back(is_plain ? rules.text(next.bytes) : character({next.code, next.code}));
    }
    rest.remove_prefix(next.bytes.size());
  }
  return rules.sequence(std::move(parts));
}

RuleId JsonRules::key(const std::string& name) const {
  return notation.quotes_keys ? literal(name) : rules.text(name);
}

RuleId JsonRules::literal(const OrderedJson& value) const {
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    const RuleId inside = spell(text);
    if (!notation.takes_python || !notation.has_escapes || text.find('\'') != std::string::npos)
      return quoted(inside);
    return rules.choice(
        {quoted(inside), rules.sequence({rules.text("'"), inside, rules.text("'")})});
  }
  if (value.is_null()) return null;
  if (value.is_boolean()) return value == true ? word("true", "True") : word("false", "False");
  if (value.is_number()) {
    std::string numeral = value.dump();
    if (!numeral.ends_with(".0")) return rules.text(numeral);
    numeral.resize(numeral.size() - 2);
    return rules.sequence({rules.text(numeral), rules.optional(rules.text(".0"))});
  }
  std::vector<RuleId> parts;
  for (const auto& [name, item] : value.items()) {
    if (!parts.empty()) parts.push_back(comma);
    parts.push_back(value.is_object() ? member(key(name), literal(item)) : literal(item));
  }
  const RuleId inside = rules.sequence(std::move(parts));
  return value.is_object() ? in_braces(inside) : in_brackets(inside);
}

RuleId JsonRules::member(RuleId name, RuleId value) const {
  return rules.sequence({name, rules.text(":"), rules.optional(rules.text(" ")), value});
}

RuleId JsonRules::list(RuleId item, int32_t least, int32_t most) const {
  const RuleId more = rules.repeat(rules.sequence({comma, item}), std::max(least - 1, 0),
                                   most == kUnbounded ? most : most - 1);
  return rules.repeat(rules.sequence({item, more}), std::min(least, 1), 1);
}

RuleId JsonRules::in_braces(RuleId members) const {
  return rules.sequence({rules.text("{"), space, members, space, rules.text("}")});
}

RuleId JsonRules::in_brackets(RuleId items) const {
  return rules.sequence({rules.text("["), space, items, space, rules.text("]")});
}

}  // namespace bitlens::grammar
