#include "base/os/staged_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <optional>
#include <thread>

namespace bitlens {

namespace fs = std::filesystem;

namespace {

/// Keeps clear_abandoned() and other writers away from a folder, under whatever name it gets.
class FolderClaim {
 public:
  /// Waits for another writer's commit, which is brief. A lock that lasts is some other program's,
  /// and protects the folder as well as ours would.
  explicit FolderClaim(const fs::path& folder) {
    using namespace std::chrono_literals;
    const auto deadline = std::chrono::steady_clock::now() + 10s;
    while ((descriptor_ = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0) {
      if (try_to_claim(descriptor_) && is_open_as(folder, descriptor_)) return;
      if (std::chrono::steady_clock::now() > deadline) return;
      close(descriptor_);
      std::this_thread::sleep_for(10ms);
    }
  }
  FolderClaim(const FolderClaim&) = delete;
  FolderClaim& operator=(const FolderClaim&) = delete;
  ~FolderClaim() {
    if (descriptor_ >= 0) close(descriptor_);
  }

 private:
  int descriptor_ = -1;
};

/// A claimed folder with a temporary name. Whatever has that name in the end is removed.
class ScratchFolder {
 public:
  explicit ScratchFolder(const fs::path& parent) {
    do {  // Another process may clear it before it is claimed.
      path_ = temporary_name(parent);
      fs::create_directory(path_);
      claim_.emplace(path_);
    } while (!fs::exists(path_));
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

  /// False: `parent` is read-only, or on another mount.
  bool move_into(const fs::path& parent) {
    const fs::path moved = temporary_name(parent);
    if (std::rename(path_.c_str(), moved.c_str()) != 0) return false;
    path_ = moved;
    return true;
  }

 private:
  fs::path path_;
  std::optional<FolderClaim> claim_;
};

/// Gives each path the other's content, in one step. False: the file system cannot.
bool swap_paths(const fs::path& first, const fs::path& second) {
#ifdef __APPLE__
  return renamex_np(first.c_str(), second.c_str(), RENAME_SWAP) == 0;
#else
  return renameat2(AT_FDCWD, first.c_str(), AT_FDCWD, second.c_str(), RENAME_EXCHANGE) == 0;
#endif
}

/// After a swap, fills the `original` folder with links to the new files and swaps it back, so that
/// it keeps its owner and stays the working folder of whoever stands in it. The new content is in
/// place whether or not this succeeds.
void restore_folder(const fs::path& original, const fs::path& target,
                    const std::vector<std::string>& names) {
  try {
    for (const fs::path& file : lasting_entries(original)) fs::remove_all(file);
    for (const std::string& name : names) fs::create_hard_link(target / name, original / name);
  } catch (const fs::filesystem_error&) {
    return;
  }
  swap_paths(original, target);
}

/// For a folder that cannot be swapped. The old files all leave before a new one comes, and the
/// first of `names` comes last, so a reader who needs that one never sees a part of the new ones.
void replace_one_by_one(const fs::path& fresh, const fs::path& target,
                        const std::vector<std::string>& names) {
  const ScratchFolder old(target);
  std::vector<std::pair<fs::path, fs::path>> moves;
  for (const fs::path& file : lasting_entries(target))
    moves.emplace_back(file, old.path() / file.filename());
  std::ranges::partition(moves, [&](const auto& move) { return move.first == target / names[0]; });
  for (size_t index = names.size(); index-- > 0;)
    moves.emplace_back(fresh / names[index], target / names[index]);

  size_t done = 0;
  try {
    for (; done < moves.size(); ++done) fs::rename(moves[done].first, moves[done].second);
  } catch (...) {
    std::error_code ignored;
    while (done-- > 0) fs::rename(moves[done].second, moves[done].first, ignored);
    throw;
  }
}

}  // namespace

StagedFolder::StagedFolder(const fs::path& target)
    : name_(target),
      target_(final_path(target)),
      staging_(fs::exists(target_) ? target_ : target_.parent_path()) {
  clear_abandoned(target_.parent_path());
}

StagedFile& StagedFolder::add(const std::string& name) {
  names_.push_back(name);
  return files_.emplace_back(name_ / name, staging_);
}

void StagedFolder::commit() {
  for (const StagedFile& file : files_) file.flush();  // The slow part, before others must wait.
  const FolderClaim claim(target_);
  ScratchFolder fresh(staging_);
  for (size_t index = 0; index < files_.size(); ++index)
    files_[index].commit_as(fresh.path() / names_[index]);
  if (staging_ != target_) return fs::rename(fresh.path(), target_);

  std::error_code ignored;
  fs::permissions(fresh.path(), fs::status(target_).permissions(), ignored);
  if (fresh.move_into(target_.parent_path()) && swap_paths(fresh.path(), target_)) {
    restore_folder(fresh.path(), target_, names_);
  } else {
    replace_one_by_one(fresh.path(), target_, names_);
  }
}

}  // namespace bitlens
