#pragma once

#include <string_view>

namespace bitlens {

/// Throws, saying what they are, if `content` opens a git-LFS pointer or a web page, which is what
/// a failed download leaves under a model's name.
void reject_placeholder(std::string_view content);

}  // namespace bitlens
