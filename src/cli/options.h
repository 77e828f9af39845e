#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>

#include "bitlens/compare.h"
#include "bitlens/model.h"
#include "bitlens/sampling.h"
#include "bitlens/scheduler.h"

namespace bitlens::cli {

/// A command line that makes no sense, for which the exit status is 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct DraftFlags {
  std::string source = "auto";  ///< "auto", "none", "lookup" or a model.
  int64_t length = 0;           ///< See DraftOptions::length.
};

/// How a chat is put to the model.
struct ChatFlags {
  std::optional<std::string> template_file;
  std::optional<std::string> template_variables;  ///< A JSON object.
  std::optional<std::string> reasoning_effort;
  std::optional<bool> thinks;
};

struct SamplingFlags {
  /// `base`, with the flags that were given.
  SamplingOptions over(SamplingOptions base) const {
    for (const auto& change : changes) change(base);
    return base;
  }

  bool from_checkpoint = false;  ///< Its recommendations come between the defaults and the flags.
  std::vector<std::function<void(SamplingOptions&)>> changes;
};

struct RunCommand {
  std::optional<std::string> model;
  LoadOptions load;
  std::optional<std::string> prompt;
  std::vector<std::string> words;  ///< They follow any piped input.
  std::optional<std::string> system;
  std::optional<int64_t> max_tokens;
  bool raw = false;
  SamplingFlags sampling;
  ChatFlags chat;
  std::optional<std::string> schema;  ///< JSON, or a file of it.
  std::vector<std::string> stops;
  std::optional<std::string> steering;
  double steering_scale = 1;
  DraftFlags draft;
  std::vector<std::string> images;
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
  std::vector<std::string> images;
};

struct EmbedCommand {
  std::string model;
  LoadOptions load;
  std::vector<std::string> texts;
  std::optional<std::string> file;
  std::optional<std::string> query;
  std::string prompt;
  std::optional<std::string> output;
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
  int64_t step = 1;  ///< Tokens in each step of generation.
  std::optional<int64_t> repetitions;
  std::optional<std::string> prompts;
  DraftFlags draft{"none"};
  bool profile = false;
  bool json = false;
};

struct ServeCommand {
  std::string model;
  LoadOptions load;
  std::string host = "127.0.0.1";
  int64_t port = 8080;
  std::optional<std::string> api_key;
  std::optional<std::string> name;
  ChatFlags chat;
  SamplingFlags sampling;
  std::optional<std::string> embedding_model;
  std::optional<std::string> rerank_model;
  std::vector<std::string> steering;  ///< Each [NAME=]FILE.
  std::vector<std::string> adapters;  ///< Each [NAME=]PATH.
  uint64_t body_bytes = 8'000'000;
  std::vector<std::string> allowed_origins;
  int64_t connections = 4096;
  int64_t timeout_seconds = 30;
  SchedulerOptions scheduling;
  DraftFlags draft;
};

struct QuantizeCommand {
  std::string model;
  std::string recipe;
  std::string output;
  std::vector<std::string> overrides;
  std::optional<std::string> overrides_file;
  int threads = 0;
  bool force = false;
};

struct CompareCommand {
  std::string model;
  std::string other;
  LoadOptions load;
  std::optional<std::optional<DType>> other_dtype;  ///< The inner nothing is "auto".
  std::optional<Math> other_math;
  std::string file;
  CompareOptions options;
  bool skips_tensors = false;
  int64_t top = 10;
  bool json = false;
  std::optional<std::string> html;
};

struct PullCommand {
  std::string model;
};

struct ListCommand {
  bool json = false;
};

struct RemoveCommand {
  std::vector<std::string> models;
};

/// What --help and --version ask for.
struct PrintCommand {
  std::string text;
};

struct Arguments {
  std::variant<PrintCommand, RunCommand, InspectCommand, TokenizeCommand, LogitsCommand,
               PerplexityCommand, BenchCommand, ServeCommand, QuantizeCommand, CompareCommand,
               EmbedCommand, PullCommand, ListCommand, RemoveCommand>
      command;
  bool verbose = false;
};

/// Reads the command line. Throws UsageError.
Arguments parse_arguments(int count, const char* const* words);

}  // namespace bitlens::cli
