#pragma once

#include <functional>

#include "bitlens/scheduler.h"
#include "server/openai/parameters.h"
#include "server/served_model.h"

namespace bitlens::server {

/// What differs between the two kinds of completion, in how replies are written.
class ChoiceWriter {
 public:
  virtual ~ChoiceWriter() = default;

  /// What an update adds to its choice in a stream. Null: nothing.
  virtual OrderedJson write(const Update& update) = 0;

  /// Turns all that was written of a choice, joined, into its form outside a stream.
  virtual void finish_whole(OrderedJson& /*choice*/) const {}
};

/// An HTTP request that has been understood: what to run, and how to write the reply.
struct Exchange {
  std::vector<Request> requests;  ///< `[prompt][choice]`
  int64_t choices_per_prompt = 1;
  bool streams = false;
  bool streams_usage = false;
  bool is_chat = false;
  std::unique_ptr<ChoiceWriter> writer;
};

/// Reads the body of /v1/completions, and throws for a bad one.
Exchange read_completion(const ServedModel& served, int64_t context, Parameters& body);

/// Reads the body of /v1/chat/completions, and throws for a bad one.
Exchange read_chat(const ServedModel& served, int64_t context, Parameters& body);

// What both kinds of completion share.

constexpr int64_t kMostAlternatives = 20;
constexpr int64_t kMostChoices = 128;

/// A request with all but its prompt, length and scoring.
Request read_common_options(const ServedModel& served, Parameters& body);

/// The grammar of `response_format`, unless that is plain text, as a schema.
std::optional<OrderedJson> read_response_schema(const Parameter& format);

/// Reads `n` and the options of streaming, and lists `like` for each choice of each prompt.
Exchange list_requests(const Request& like, const std::vector<std::vector<Token>>& prompts,
                       Parameters& body);

/// Throws unless a prompt has from one to `context` tokens.
void check_prompt_size(const Parameter& prompt, size_t tokens, int64_t context);

/// A token's bytes if they are UTF-8, and otherwise such as "bytes:\xe2\x82".
std::string token_label(const Tokenizer& tokenizer, Token token);

/// "stop", "length", or null while a reply goes on.
OrderedJson finish_reason(const Update& update);

}  // namespace bitlens::server
