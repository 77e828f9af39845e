#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>

#include "bitlens/model.h"
#include "bitlens/sampling.h"

namespace bitlens::cli {

/// A command line that makes no sense, for which the exit status is 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct RunCommand {
  std::optional<std::string> model;
  LoadOptions load;
  std::optional<std::string> prompt;
  std::optional<std::string> system;
  std::optional<int64_t> max_tokens;
  bool raw = false;
  SamplingOptions sampling;
};

struct InspectCommand {
  std::string model;
  bool json = false;
};

struct TokenizeCommand {
  std::string model;
  std::optional<std::string> text;
  std::optional<std::string> file;
  bool plain = false;
};

struct LogitsCommand {
  std::string model;
  LoadOptions load;
  std::optional<std::string> tokens;
  std::optional<std::string> prompt;
  std::string output;
};

struct PerplexityCommand {
  std::string model;
  LoadOptions load;
  std::string file;
  int64_t window = 0;
  bool json = false;
};

struct BenchCommand {
  std::string model;
  LoadOptions load;
  int64_t prompt_tokens = 512;
  int64_t generated_tokens = 128;
  int64_t depth = 0;
  int64_t repetitions = 5;
  bool profile = false;
  bool json = false;
};

/// What --help and --version ask for.
struct PrintCommand {
  std::string text;
};

struct Arguments {
  std::variant<PrintCommand, RunCommand, InspectCommand, TokenizeCommand, LogitsCommand,
               PerplexityCommand, BenchCommand>
      command;
  bool verbose = false;
};

/// Reads the command line. Throws UsageError.
Arguments parse_arguments(int count, const char* const* words);

}  // namespace bitlens::cli
