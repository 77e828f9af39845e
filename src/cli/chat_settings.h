#pragma once

// What `run` and `serve` make of the flags that they share.

#include "cli/options.h"
#include "reply/chat_format.h"

namespace bitlens::cli {

/// Nothing if neither the flags nor the model have a template.
std::optional<reply::ChatFormat> choose_format(const Model& model, const ChatFlags& flags);

/// The variables that the flags give the template, as an object. Throws UsageError.
OrderedJsonField template_variables(const ChatFlags& flags);

/// Throws UsageError for a flag out of its range.
void check_sampling(const SamplingFlags& flags);

SamplingOptions choose_sampling(const SamplingFlags& flags, const SamplingOptions& defaults,
                                const std::filesystem::path& model);

}  // namespace bitlens::cli
