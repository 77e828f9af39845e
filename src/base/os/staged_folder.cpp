#include "base/os/staged_folder.h"

namespace bitlens {

namespace fs = std::filesystem;

StagedFolder::StagedFolder(const fs::path& target)
    : name_(target),
      target_(final_path(target)),
      staging_(fs::exists(target_) ? target_ : target_.parent_path()) {}

StagedFile& StagedFolder::add(const std::string& name) {
  names_.push_back(name);
  return files_.emplace_back(name_ / name, staging_);
}

void StagedFolder::exchange_files(const fs::path& fresh) const {
  const fs::path old = temporary_name(target_);
  std::vector<std::pair<fs::path, fs::path>> moves;
  for (const fs::directory_entry& entry : fs::directory_iterator(target_)) {
    if (!is_temporary_name(entry.path()))
      moves.emplace_back(entry.path(), old / entry.path().filename());
  }
  for (const std::string& name : names_) moves.emplace_back(fresh / name, target_ / name);

  fs::create_directory(old);
  size_t done = 0;
  std::error_code ignored;
  try {
    for (; done < moves.size(); ++done) fs::rename(moves[done].first, moves[done].second);
  } catch (...) {
    while (done-- > 0) fs::rename(moves[done].second, moves[done].first, ignored);
    fs::remove(old, ignored);
    throw;
  }
  fs::remove_all(old, ignored);
  fs::remove(fresh, ignored);
}

void StagedFolder::commit() {
  const fs::path fresh = temporary_name(staging_);
  fs::create_directory(fresh);
  try {
    for (size_t index = 0; index < files_.size(); ++index)
      files_[index].commit_as(fresh / names_[index]);
    if (staging_ == target_) return exchange_files(fresh);
    fs::rename(fresh, target_);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(fresh, ignored);
    throw;
  }
}

}  // namespace bitlens
