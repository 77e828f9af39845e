#include "base/error.h"
#include "base/log.h"
#include "base/text/mmproj_names.h"
#include "bitlens/hub.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "hub/listing.h"
#include "hub/names.h"
#include "hub/selection.h"
#include "hub/settings.h"

namespace bitlens {
namespace hub {
namespace {

/// One model of one repository, to be found in the cache or on the hub.
class Resolver {
 public:
  Resolver(ModelName name, ResolveOptions options)
      : name_(std::move(name)),
        options_(std::move(options)),
        settings_(read_settings()),
        cache_(settings_.cache, name_.repository) {}

  std::filesystem::path resolve() const {
    std::string why_not_cached;
    std::optional<std::filesystem::path> cached;
    try {
      cached = from_cache();
    } catch (const Error& error) {
      why_not_cached = error.what();
    }
    if (settings_.offline) {
      if (cached) return *cached;
      fail("HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set, and in the cache {} {}",
           settings_.cache.string(), why_not_cached);
    }
    try {
      // With a copy at hand, a network that is down is not worth waiting for.
      return from_hub(cached ? 1 : 3);
    } catch (const Unavailable& error) {
      if (!cached) throw;
      log(LogLevel::warning, "{}: using the cached copy; {}", name_.repository, error.what());
      return *cached;
    }
  }

 private:
  using Fetch = std::function<void(const std::string& path, bool describes_model)>;

  /// Calls `fetch` on each of `files` that the model needs, and returns the model's path. Weights
  /// come last, so a snapshot that has them has everything.
  std::filesystem::path gather(const FileSet& files, const std::filesystem::path& snapshot,
                               const Fetch& fetch) const {
    if (!name_.quant.empty() || prefers_gguf(files)) {
      const std::vector<std::string> parts = select_gguf(files, name_.quant);
      for (const std::string& path : parts) fetch(path, path == parts.front());
      if (options_.with_mmproj) {
        const std::string mmproj =
            choose_mmproj(parts.front(), std::vector<std::string>(files.begin(), files.end()));
        if (!mmproj.empty()) fetch(mmproj, false);
      }
      return snapshot / parts.front();
    }
    if (options_.vocabulary_only && select_tokenizer_files(files).empty()) {
      fail(
          "there is no tokenizer.json, tokenizer.model, tekken.json, vocab.json with merges.txt, "
          "or "
          "GGUF file");
    }
    for (const std::string& path : select_text_files(files)) fetch(path, path == "config.json");
    if (options_.vocabulary_only) return snapshot;

    FileSet indexed;
    if (files.contains(kShardIndex)) {
      fetch(kShardIndex, false);
      indexed = read_shard_names(snapshot / kShardIndex);
    }
    const std::vector<std::string> shards = select_shards(files, indexed);
    if (!files.contains("config.json")) fail("there is no config.json");
    for (const std::string& path : shards) fetch(path, false);
    return snapshot;
  }

  std::filesystem::path from_cache() const {
    const std::optional<std::string> commit = cache_.commit_of(name_.revision);
    std::error_code absent;
    if (!commit || !std::filesystem::exists(cache_.snapshot(*commit), absent))
      fail("there is no copy of this model");
    return gather(cache_.files(*commit), cache_.snapshot(*commit), [](const std::string&, bool) {});
  }

  std::filesystem::path from_hub(int listing_attempts) const {
    HttpClient client(settings_);
    const Listing listing = list_repository(client, name_, listing_attempts);
    const std::filesystem::path snapshot = cache_.snapshot(listing.commit);
    FileSet files;
    for (const auto& entry : listing.files) files.insert(entry.first);

    const auto fetch = [&](const std::string& path, bool describes_model) {
      const bool checks = describes_model && options_.check && !options_.vocabulary_only;
      const RemoteFile& file = listing.files.at(path);
      if (!is_present(snapshot / path, file)) {
        const std::string url =
            fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, name_.repository, listing.commit,
                        escape_url_path(path));
        download_blob(client, url, file, cache_, options_, checks && path != "config.json");
        cache_.link(listing.commit, file);
      }
      if (checks) options_.check(snapshot / path);
    };
    std::filesystem::path model = gather(files, snapshot, fetch);
    cache_.tag_for_backups();
    // The branch moves last, and not for a vocabulary alone, so offline use keeps a whole model.
    if (!options_.vocabulary_only || !cache_.commit_of(name_.revision)) {
      cache_.set_commit(name_.revision, listing.commit);
    }
    return model;
  }

  ModelName name_;
  ResolveOptions options_;
  Settings settings_;
  RepositoryCache cache_;
};

}  // namespace
}  // namespace hub

std::filesystem::path resolve_model(const std::string& model, const ResolveOptions& options) {
  std::error_code problem;
  if (std::filesystem::exists(model, problem)) return model;
  const std::optional<hub::ModelName> name = hub::parse_model_name(model);
  if (!name && model.find("://") != std::string::npos) {
    fail("{}: expected the address of a model on huggingface.co", model);
  }
  if (!name) fail("{}: {}", model, problem ? problem.message() : "no such file or folder");

  // "models/tiny" is more likely a mistyped path than a hub name if there is a folder "models".
  const bool may_be_path = std::filesystem::is_directory(model.substr(0, model.find('/')), problem);
  const std::string context =
      may_be_path ? model + ": no such file or folder, and as a hub name" : model;
  return with_context(context, [&] {
    try {
      return hub::Resolver(*name, options).resolve();
    } catch (const std::filesystem::filesystem_error& error) {
      fail("cannot use {}: {}", error.path1().string(), error.code().message());
    }
  });
}

}  // namespace bitlens
