#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

namespace bitlens::cli {

/// Reads keys from the terminal, and tells a paste from typing, so that its line ends send nothing.
class Keyboard {
 public:
  /// The next key for the line editor. Nothing after Ctrl-C, or once the terminal is gone.
  std::optional<wchar_t> next();

  /// `line`, with each long paste in place of its label.
  std::string with_pastes(std::string line) const;

 private:
  bool read_more(int milliseconds);
  bool take_burst();
  void add_keys(std::string_view text);
  void add_paste(std::string_view pasted);

  std::string unread_;
  std::deque<wchar_t> keys_;
  std::vector<std::pair<std::string, std::string>> pastes_;  ///< Each label, and its text.
  bool has_ended_ = false;
};

}  // namespace bitlens::cli
