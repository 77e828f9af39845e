#pragma once

#include <memory>
#include <optional>
#include <string>

namespace bitlens::cli {

/// Reads messages from the terminal, with libedit's editing and history. While it exists, what is
/// typed between messages waits unseen for the next one.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();

  /// Ctrl-C drops what has been typed. Nothing after Ctrl-C or Ctrl-D on an empty line.
  std::optional<std::string> read();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bitlens::cli
