#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace bitlens {

struct DownloadProgress {
  std::string_view file;
  uint64_t done_bytes = 0;
  uint64_t total_bytes = 0;
};

struct ResolveOptions {
  /// Fetch only what a tokenizer needs, where that is stored apart from the weights.
  bool vocabulary_only = false;
  /// Called as bytes arrive. An exception thrown from it stops the download, which can resume.
  std::function<void(const DownloadProgress&)> on_progress;
  /// Called before weights are downloaded, with config.json or with a file that holds at least the
  /// start of the GGUF model. It throws to refuse the model, as check_family() does.
  std::function<void(const std::filesystem::path& description)> check;
  /// With a GGUF model, also fetch its mmproj file, if the repository has one.
  bool with_mmproj = false;
};

/// The local file or folder for `model`: a path that exists, or a Hugging Face address or name,
/// `owner/name[@REVISION][:QUANT]`, which is downloaded into the standard cache unless it is there.
/// Honours HF_TOKEN, HF_ENDPOINT, HF_HOME, HF_HUB_CACHE and HF_HUB_OFFLINE.
std::filesystem::path resolve_model(const std::string& model, const ResolveOptions& options = {});

/// A model in the hub's cache.
struct CachedModel {
  std::string name;  ///< As resolve_model() takes it.
  std::filesystem::path path;
  std::string format;  ///< "GGUF", "safetensors", or empty if it has neither kind of weights.
  uint64_t bytes = 0;
};

/// By name. Each GGUF model of a repository is one.
std::vector<CachedModel> list_cached_models();

/// Removes a repository from the cache, or just the revision or the GGUF model that is named, and
/// returns the bytes that this frees. Throws if it is not there.
uint64_t remove_cached_model(const std::string& model);

}  // namespace bitlens
