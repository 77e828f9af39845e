// A JSON Schema, a zero byte and a text. What a grammar takes, the validator must take too.

#include <cstdlib>

#include "base/text/json_field.h"
#include "fuzz/target.h"
#include "grammar/schema/validator.h"

void bitlens::testing::try_input(std::string_view input) {
  const std::string_view text = take_part(input);
  const OrderedJsonField schema = OrderedJsonField::parse(text);
  const bool is_taken = Grammar::from_json_schema(text).matches(input);
  const OrderedJsonField value = OrderedJsonField::parse(input);
  if (grammar::find_violation(value.json(), schema.json(), schema.json()) && is_taken) std::abort();
}
