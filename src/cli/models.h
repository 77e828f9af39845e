#pragma once

#include <filesystem>
#include <string>

#include "bitlens/draft.h"
#include "bitlens/vision.h"
#include "cli/options.h"

namespace bitlens::cli {

/// resolve_model(), with a progress bar, and without the weights of an unknown family.
std::filesystem::path fetch_model(const std::string& name, bool vocabulary_only = false,
                                  bool with_mmproj = false);

/// Fetches and loads a model. If it is to see, a GGUF model's mmproj is fetched too.
Model load_model(const std::string& name, const LoadOptions& options, bool is_to_see = false);

std::vector<PreparedImage> load_images(const Vision& vision, std::span<const std::string> files);

/// Loads the best of a few small models that can be fetched, quantized, and says which.
Model load_default_model(LoadOptions options);

/// `options`, with the multi-token prediction head if `flags` want it.
LoadOptions with_draft_head(LoadOptions options, const DraftFlags& flags);

/// Fetches and loads any draft model. On a GPU, where a guess could change a result, "auto" is
/// none.
DraftOptions load_draft(const Model& model, const DraftFlags& flags);

}  // namespace bitlens::cli
