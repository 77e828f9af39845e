#pragma once

// What a file may hold, far above any real model. docs/limits.md lists these and the others.

#include <cstddef>

namespace bitlens {

/// Of a GGUF or safetensors header, a JSON file or a template. The safetensors format has this too.
constexpr size_t kMostHeaderBytes = 100'000'000;

/// In one header or JSON text. A value takes far more memory than its spelling does.
constexpr size_t kMostValues = 4'000'000;

constexpr size_t kMostTensors = 500'000;  ///< In all of a model's files, each expert counted.
constexpr size_t kMostLayers = 4096;
constexpr size_t kWidestHead = 4096;
constexpr size_t kMostDimensions = 8;
constexpr size_t kDeepestJson = 128;

}  // namespace bitlens
