#include "cli/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <utility>

#include "cli/console.h"

namespace bitlens::cli {

OutputFile::OutputFile(std::string path) : name_(std::move(path)) {
  std::error_code problem;
  const std::filesystem::file_status status = std::filesystem::status(name_, problem);
  if (std::filesystem::exists(status) && !std::filesystem::is_regular_file(status)) {
    descriptor_ = open(name_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // A link is followed, not replaced.
    target_ = std::filesystem::weakly_canonical(name_, problem);
    if (problem) target_ = name_;
    staged_ = target_.parent_path() / fmt::format(".bitlens-{:08x}.tmp", std::random_device()());
    descriptor_ = open(staged_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) fail_to("write", name_);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!staged_.empty()) unlink(staged_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (write_all(descriptor_, bytes)) return;
  if (errno == EPIPE) throw OutputClosed();
  fail_to("write", name_);
}

void OutputFile::commit() {
  if (close(std::exchange(descriptor_, -1)) != 0) fail_to("write", name_);
  if (staged_.empty()) return;
  if (std::rename(staged_.c_str(), target_.c_str()) != 0) fail_to("write", name_);
  staged_.clear();
}

}  // namespace bitlens::cli
