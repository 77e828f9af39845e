#include "engine/images/loaded_tower.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "families/registry.h"
#include "families/towers/towers.h"
#include "recipes/recipes.h"

namespace bitlens {
namespace {

std::filesystem::path mmproj_of(const Checkpoint& model, const LoadOptions& options) {
  const bool looks = options.mmproj.empty() && model.naming == Checkpoint::Naming::gguf;
  const std::filesystem::path file = looks ? find_mmproj_beside(model.path) : options.mmproj;
  return file.empty() ? file : std::filesystem::absolute(file);
}

}  // namespace

bool look_alike(const ImageTile& one, const ImageTile& other) {
  return one.pixels == other.pixels || *one.pixels == *other.pixels;
}

LoadedTower::LoadedTower(const Checkpoint& model, const ModelSpec& decoder,
                         const LoadOptions& options)
    : model_(std::filesystem::absolute(model.path)),
      mmproj_(mmproj_of(model, options)),
      stamp_(stamp_of_files()),
      recipe_(options.quantize),
      most_tokens_(options.image_tokens),
      spec_(describe_tower(open_tower(model, mmproj_), decoder, most_tokens_)),
      inventory_(take_inventory(spec_.tower)),
      sites_(inventory_, spec_.tower.family, kTowerPrefix) {}

std::string LoadedTower::stamp_of_files() const {
  namespace fs = std::filesystem;
  std::error_code ignored;
  std::set<fs::path> files = {mmproj_};
  for (fs::directory_iterator entry(model_, ignored), end; mmproj_.empty() && entry != end;
       entry.increment(ignored)) {
    if (entry->path().extension() == ".safetensors") files.insert(entry->path());
  }
  std::string stamp;
  for (const fs::path& file : files) {
    const auto time = fs::last_write_time(file, ignored).time_since_epoch().count();
    stamp += fmt::format("{} {};", fs::file_size(file, ignored), static_cast<int64_t>(time));
  }
  return stamp;
}

const Weights& LoadedTower::weights(Backend& backend) {
  if (weights_) return *weights_;
  const std::string path = mmproj_.empty() ? model_ : mmproj_;
  if (stamp_of_files() != stamp_)
    fail("{} has changed since the model was loaded; load it again to use its tower", path);
  log(LogLevel::info, "loading the vision tower from {}", path);
  const TowerSource source =
      open_tower(mmproj_.empty() ? open_checkpoint(model_) : Checkpoint(), mmproj_);
  StoredWeights stored = bind_weights(inventory_, spec_.tower, source.checkpoint);
  if (!recipe_.empty()) Recipe(recipe_).apply_to_tower(inventory_, stored);
  with_context(path, [&] { weights_.emplace(inventory_, stored, backend); });
  is_loaded_ = true;
  return weights_.value();
}

std::shared_ptr<const TileFeatures> LoadedTower::recall(const ImageTile& tile) {
  const std::lock_guard lock(recent_mutex_);
  const auto found = std::ranges::find_if(
      recent_, [&](const Remembered& known) { return look_alike(known.tile, tile); });
  if (found == recent_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found);
  return found->features;
}

void LoadedTower::remember(const ImageTile& tile, std::shared_ptr<const TileFeatures> features) {
  constexpr size_t kMostBytes = 128 << 20;
  size_t bytes = tile.pixels->pixels.size();
  for (const Array& level : *features) bytes += level.values.size_bytes();
  if (bytes > kMostBytes) return;
  const std::lock_guard lock(recent_mutex_);
  recent_.push_front({tile, std::move(features), bytes});
  size_t total = 0;
  recent_.remove_if([&](const Remembered& known) { return (total += known.bytes) > kMostBytes; });
}

}  // namespace bitlens
