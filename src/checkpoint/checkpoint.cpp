#include "checkpoint/checkpoint.h"

#include <set>

#include "base/error.h"
#include "base/text/mmproj_names.h"
#include "checkpoint/containers/gguf_parts.h"
#include "checkpoint/gguf/gguf_checkpoint.h"
#include "checkpoint/safetensors/safetensors_checkpoint.h"

namespace bitlens {

namespace fs = std::filesystem;

namespace {

bool stands_for_its_folder(const fs::path& file) {
  if (file.extension() == ".safetensors" || file.filename() == "config.json") return true;
  const std::set<fs::path> companions = {".jinja", ".json", ".md", ".model", ".txt"};
  std::error_code ignored;
  return companions.contains(file.extension()) &&
         fs::exists(file.parent_path() / "config.json", ignored);
}

}  // namespace

StoredTensor StoredTensor::of(std::string name, std::vector<int64_t> shape,
                              StoredMatrixPtr matrix) {
  return {std::move(name), std::move(shape), matrix->encoding(), matrix->bytes(), matrix};
}

StoredTensor StoredTensor::with_matrix(StoredMatrixPtr part) const {
  return of(name, {part->rows(), part->columns()}, part);
}

fs::path locate_checkpoint(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) fail("cannot open {}: {}", path.string(), error.message());

  if (!fs::is_directory(status)) {
    if (!stands_for_its_folder(path)) return first_gguf_part(path);
    return path.has_parent_path() ? path.parent_path() : ".";
  }
  std::set<fs::path> gguf_files;
  bool has_safetensors = false;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (entry.path().extension() == ".gguf") gguf_files.insert(first_gguf_part(entry.path()));
    has_safetensors |= entry.path().extension() == ".safetensors";
  }
  if (error) fail("cannot read {}: {}", path.string(), error.message());
  if (has_safetensors || gguf_files.empty()) return path;
  if (gguf_files.size() > 1)
    std::erase_if(gguf_files, [](const fs::path& file) { return is_mmproj_name(file.string()); });
  if (gguf_files.size() != 1) {
    fail("{} holds {} GGUF files; name one of them", path.string(), gguf_files.size());
  }
  return *gguf_files.begin();
}

fs::path find_mmproj_beside(const fs::path& model) {
  std::vector<std::string> files;
  std::error_code unlisted;
  fs::path folder = model.has_parent_path() ? model.parent_path() : ".";
  // A repository keeps the parts of a large model in a folder of their own.
  if (folder.parent_path().parent_path().filename() == "snapshots") folder = folder.parent_path();
  for (fs::directory_iterator entry(folder, unlisted), end; entry != end; entry.increment(unlisted))
    files.push_back(entry->path());
  std::ranges::sort(files);
  return choose_mmproj(model.string(), files);
}

RawCheckpoint read_checkpoint(const fs::path& path) {
  try {
    const fs::path located = locate_checkpoint(path);
    if (!fs::is_directory(located)) return read_gguf_checkpoint(located);
    const bool names_weights = path.extension() == ".safetensors" && !fs::is_directory(path);
    return read_safetensors_checkpoint(located, names_weights ? path : fs::path());
  } catch (const fs::filesystem_error& error) {
    fail("cannot read {}: {}", error.path1().string(), error.code().message());
  }
}

}  // namespace bitlens
