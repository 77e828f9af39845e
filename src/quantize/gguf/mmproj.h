#pragma once

// The second GGUF file of a model that sees, which holds its tower.

#include "quantize/pieces.h"
#include "quantize/source.h"

namespace bitlens {

bool writes_mmproj(const Source& source);

/// "mmproj-NAME.gguf", in the folder of "NAME.gguf".
std::filesystem::path mmproj_beside(const std::filesystem::path& output);

/// Writes the header, and returns the tensors that are still to be written.
std::vector<Piece> start_mmproj(const Source& source, StagedFile& file);

/// Throws unless the file reads back as the same tower. Warns if it would cut pictures otherwise.
void check_mmproj(const Source& source, const StagedFile& file);

}  // namespace bitlens
