#include "cli/reports/json_output.h"

#include "cli/terminal/console.h"

namespace bitlens::cli {

void print_json(const JsonOutput& value) {
  // Names come from files, and need not be UTF-8.
  constexpr auto kOnBadText = JsonOutput::error_handler_t::replace;
  print_result(value.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/true, kOnBadText) + "\n");
}

}  // namespace bitlens::cli
