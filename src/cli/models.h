#pragma once

#include <filesystem>
#include <string>

#include "bitlens/model.h"

namespace bitlens::cli {

/// resolve_model(), with a progress bar, and without the weights of an unknown family.
std::filesystem::path fetch_model(const std::string& name, bool vocabulary_only = false);

/// Fetches and loads a model.
Model load_model(const std::string& name, const LoadOptions& options);

/// Loads the best of a few small models that can be fetched, quantized, and says which.
Model load_default_model(LoadOptions options);

}  // namespace bitlens::cli
