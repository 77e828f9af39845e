#include <algorithm>

#include "base/error.h"
#include "bitlens/hub.h"
#include "hub/cache.h"
#include "hub/names.h"
#include "hub/settings.h"

namespace bitlens {
namespace hub {
namespace {

/// The parts of the GGUF model that `quant` picks; none if it picks none.
std::vector<std::string> parts_picked_by(const FileSet& files, std::string_view quant) {
  try {
    return select_gguf(files, quant);
  } catch (const Error&) {
    return {};
  }
}

/// The ending of a file's name, such as "Q4_K_M", if that picks it, and otherwise its path.
std::string label_of(const FileSet& files, const std::string& file) {
  const std::string stem = std::filesystem::path(file).stem();
  std::string label = stem.substr(stem.find_last_of("-.") + 1);
  return parts_picked_by(files, label) == std::vector{file} ? label : file;
}

void list_snapshot(const std::string& name, const std::filesystem::path& snapshot,
                   const FileSet& files, std::vector<CachedModel>& models) {
  const auto size_of = [&](const auto& paths) {
    uint64_t bytes = 0;
    for (const std::string& path : paths) bytes += std::filesystem::file_size(snapshot / path);
    return bytes;
  };
  const size_t earlier = models.size();
  FileSet others = files;
  for (const std::string& file : files) {
    const std::vector<std::string> parts =
        file.ends_with(".gguf") ? parts_picked_by(files, file) : std::vector<std::string>();
    if (parts.empty() || parts[0] != file) continue;
    models.push_back({name + ":" + label_of(files, file), snapshot / file, "GGUF", size_of(parts)});
    for (const std::string& part : parts) others.erase(part);
  }
  const bool has_weights = std::ranges::any_of(
      others, [](const std::string& file) { return file.ends_with(".safetensors"); });
  if (has_weights || (models.size() == earlier && !others.empty()))
    models.push_back({name, snapshot, has_weights ? "safetensors" : "", size_of(others)});
}

uint64_t remove_named(const ModelName& name, bool has_revision) {
  const std::filesystem::path root = read_settings().cache;
  const RepositoryCache cache(root, name.repository);
  if (!cache.exists()) fail("it is not in the cache {}", root.string());
  if (!has_revision && name.quant.empty()) return cache.remove_all();
  const std::string commit = cache.commit_of(name.revision).value_or("");
  if (!cache.revisions().contains(commit)) fail("the cache has no revision {}", name.revision);
  if (name.quant.empty()) return cache.remove_snapshot(commit);
  const std::vector<std::string> parts = select_gguf(cache.files(commit), name.quant);
  const uint64_t bytes = cache.remove_files(commit, {parts.begin(), parts.end()});
  return bytes + (cache.files(commit).empty() ? cache.remove_snapshot(commit) : 0);
}

}  // namespace
}  // namespace hub

std::vector<CachedModel> list_cached_models() {
  const std::filesystem::path root = hub::read_settings().cache;
  std::vector<CachedModel> models;
  try {
    for (const std::string& repository : hub::cached_repositories(root)) {
      const hub::RepositoryCache cache(root, repository);
      for (const auto& [commit, revision] : cache.revisions()) {
        hub::list_snapshot(
            revision == "main" ? repository : fmt::format("{}@{}", repository, revision),
            cache.snapshot(commit), cache.files(commit), models);
      }
    }
  } catch (const std::filesystem::filesystem_error& error) {
    fail("cannot read {}: {}", error.path1().string(), error.code().message());
  }
  std::ranges::sort(models, {}, &CachedModel::name);
  return models;
}

uint64_t remove_cached_model(const std::string& model) {
  const std::optional<hub::ModelName> name = hub::parse_model_name(model);
  if (!name) fail("{}: expected a Hugging Face name, as only the cache's files are removed", model);
  // Only a bare name means the whole repository. An address may lead to a part of it.
  const bool is_bare = model.ends_with(name->repository);
  if (!is_bare && name->quant.empty() && !model.ends_with("@" + name->revision))
    fail("{}: expected owner/name, perhaps with @REVISION or :QUANT, as `list` shows it", model);
  return with_context(model, [&] {
    try {
      return hub::remove_named(*name, !is_bare || model.find('@') != std::string::npos);
    } catch (const std::filesystem::filesystem_error& error) {
      fail("cannot remove {}: {}", error.path1().string(), error.code().message());
    }
  });
}

}  // namespace bitlens
