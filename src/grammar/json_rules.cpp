#include "grammar/json_rules.h"

namespace bitlens::grammar {
namespace {

constexpr int32_t kDeepestIndent = 20;
constexpr int32_t kLongestDigits = 16;

RuleId utf8_beyond_ascii(Rules& rules) {
  const auto span = [&](int first, int last) { return rules.byte(bytes_between(first, last)); };
  const RuleId tail = span(0x80, 0xBF);
  // The narrower second bytes leave out overlong forms, surrogates and all beyond U+10FFFF.
  return rules.choice({rules.sequence({span(0xC2, 0xDF), tail}),
                       rules.sequence({span(0xE0, 0xE0), span(0xA0, 0xBF), tail}),
                       rules.sequence({span(0xE1, 0xEC), tail, tail}),
                       rules.sequence({span(0xED, 0xED), span(0x80, 0x9F), tail}),
                       rules.sequence({span(0xEE, 0xEF), tail, tail}),
                       rules.sequence({span(0xF0, 0xF0), span(0x90, 0xBF), tail, tail}),
                       rules.sequence({span(0xF1, 0xF3), tail, tail, tail}),
                       rules.sequence({span(0xF4, 0xF4), span(0x80, 0x8F), tail, tail})});
}

RuleId escaped_character(Rules& rules) {
  const auto one_of = [&](std::string_view bytes) { return rules.byte(bytes_in(bytes)); };
  const RuleId hex = one_of("0123456789abcdefABCDEF");
  const RuleId high_byte =  // Of no surrogate.
      rules.choice({rules.sequence({one_of("0123456789abcefABCEF"), hex}),
                    rules.sequence({one_of("dD"), one_of("01234567")})});
  const RuleId code = rules.sequence({rules.text("u"), high_byte, hex, hex});
  return rules.sequence({rules.text("\\"), rules.choice({one_of("\"\\/bfnrt"), code})});
}

}  // namespace

JsonRules::JsonRules(Rules& grammar) : rules(grammar) {
  const auto one_of = [&](std::string_view bytes) { return rules.byte(bytes_in(bytes)); };
  const RuleId new_line =
      rules.sequence({rules.text("\n"), rules.repeat(one_of(" \t"), 0, kDeepestIndent)});
  space = rules.optional(rules.choice({rules.text(" "), new_line}));
  comma = rules.sequence({rules.text(","), space});

  wide_character = utf8_beyond_ascii(rules);
  const RuleId plain = rules.byte(bytes_between(' ', 0x7F) & ~bytes_in("\"\\"));
  character = rules.choice({plain, wide_character, escaped_character(rules)});
  string = quoted(rules.repeat(character, 0));

  const RuleId digit = one_of("0123456789");
  const RuleId positive =
      rules.sequence({one_of("123456789"), rules.repeat(digit, 0, kLongestDigits - 1)});
  integer = rules.sequence({rules.optional(one_of("-")), rules.choice({one_of("0"), positive})});
  const RuleId fraction = rules.sequence({one_of("."), rules.repeat(digit, 1, kLongestDigits)});
  const RuleId exponent =
      rules.sequence({one_of("eE"), rules.optional(one_of("+-")), rules.repeat(digit, 1, 2)});
  number = rules.sequence({integer, rules.optional(fraction), rules.optional(exponent)});
  boolean = rules.choice({rules.text("true"), rules.text("false")});

  any_value = rules.declare();
  any_object = in_braces(list(member(string, any_value), 0, kUnbounded));
  const RuleId any_array = in_brackets(list(any_value, 0, kUnbounded));
  for (const RuleId kind : {any_object, any_array, string, number, boolean, rules.text("null")})
    rules.extend(any_value, kind);
}

RuleId JsonRules::quoted(RuleId characters) const {
  return rules.sequence({rules.text("\""), characters, rules.text("\"")});
}

RuleId JsonRules::member(RuleId key, RuleId value) const {
  return rules.sequence({key, rules.text(":"), rules.optional(rules.text(" ")), value});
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
