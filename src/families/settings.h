#pragma once

// A setting that can change the mathematics is obeyed or refused. A family obeys the settings that
// it reads, and these functions refuse the others.

#include <string_view>

#include "checkpoint/config.h"
#include "model/spec.h"

namespace bitlens {

/// Throws unless the settings ask for what the family does anyway. `allowed` is the text of a JSON
/// object that gives each key a list of the values that it may have, if it is present.
void require_settings(const Config& config, std::string_view allowed);

/// Throws for a setting that is known to change some decoder's mathematics, that is not neutral,
/// and that was not read in making `spec`. `config` comes from Config::noting_reads().
void refuse_unread_settings(const Config& config, const ModelSpec& spec);

}  // namespace bitlens
