#include "cli/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "cli/terminal/console.h"

namespace bitlens::cli {

OutputFile::OutputFile(std::string path) : name_(std::move(path)) {
  std::error_code problem;
  const std::filesystem::file_status status = std::filesystem::status(name_, problem);
  if (!std::filesystem::exists(status) || std::filesystem::is_regular_file(status)) {
    staged_.emplace(name_);
    return;
  }
  descriptor_ = open(name_.c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor_ < 0) fail_to("write", name_);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void OutputFile::write(std::string_view bytes) {
  if (staged_) return staged_->append(bytes);
  if (write_all(descriptor_, bytes)) return;
  if (errno == EPIPE) throw OutputClosed();
  fail_to("write", name_);
}

void OutputFile::commit() {
  if (staged_) return staged_->commit();
  if (close(std::exchange(descriptor_, -1)) != 0) fail_to("write", name_);
}

}  // namespace bitlens::cli
