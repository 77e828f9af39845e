#pragma once

#include "checkpoint/containers/gguf_file.h"

namespace bitlens {

/// Whether the file starts like one of llama.cpp's containers before GGUF: GGML, GGMF or GGJT.
bool is_legacy_file(const FileBytes& file);

/// Fills in `file` from its bytes, with the metadata and names that GGUF would have.
void read_legacy_header(GgufFile& file);

}  // namespace bitlens
