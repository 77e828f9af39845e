#include "base/placeholder.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "base/error.h"

namespace bitlens {

void reject_placeholder(std::string_view content) {
  if (content.starts_with("version https://git-lfs")) {
    fail("this is a git-LFS pointer, not the file itself; fetch it with `git lfs pull`");
  }
  std::string start(content.substr(0, 256));
  start.erase(0, start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  std::ranges::transform(start, start.begin(), [](unsigned char c) { return std::tolower(c); });
  if (start.starts_with("<!doctype html") || start.starts_with("<html")) {
    fail("this is a web page, not weights; download the raw file again");
  }
}

}  // namespace bitlens
