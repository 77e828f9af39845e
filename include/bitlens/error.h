#pragma once

#include <stdexcept>

namespace bitlens {

/// What the library throws for bad input or a failed operation. The message names the cause and
/// is fit to show to a user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace bitlens
