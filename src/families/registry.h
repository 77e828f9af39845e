#pragma once

#include <span>
#include <string_view>

#include "families/family.h"

namespace bitlens {

/// Every family. A multimodal model counts as the family of its text decoder.
std::span<const Family> families();

/// The family of a `model_type`, which may end in "_text". Null if there is none.
const Family* find_family(std::string_view model_type);

/// The family of a `model_type`. Throws, listing the known ones, if there is none.
const Family& family_named(std::string_view model_type);

/// The family that owns a `general.architecture`. Null if there is none.
const Family* find_gguf_family(std::string_view architecture);

/// Reads the headers of the checkpoint at `path`, and puts them in transformers' terms. No weights
/// are read, and the family need not be known.
Checkpoint open_checkpoint(const std::filesystem::path& path);

/// The spec of a checkpoint's model. Throws for an unknown family, or a setting that it cannot
/// obey.
ModelSpec describe_model(const Checkpoint& checkpoint);

}  // namespace bitlens
