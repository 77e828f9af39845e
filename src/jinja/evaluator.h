#pragma once

#include <string>

#include "jinja/syntax.h"

namespace bitlens::jinja {

/// Renders a parsed template in a fresh sandbox. `variables`, whose keys are strings, are all that
/// it can see. Errors give their line.
std::string render_template(const Block& program, const Entries& variables);

}  // namespace bitlens::jinja
