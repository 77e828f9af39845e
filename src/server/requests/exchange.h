#pragma once

// The one form into which every API's request is read, and from which its reply is written.

#include "bitlens/internals.h"
#include "server/api_error.h"
#include "server/requests/pictures.h"
#include "server/served_model.h"

namespace bitlens::server {

constexpr int64_t kMostAlternatives = 20;
constexpr int64_t kMostChoices = 128;

/// A request that is being read.
struct Reading {
  Reading(const ServedModel& served_model, int64_t context_tokens, const Parameter& root)
      : served(served_model),
        model(served.text_model()),
        context(context_tokens),
        body(root),
        pictures(model, context) {}

  /// Refuses whatever has not been read by now.
  void finish() {
    unread.note(body);
    unread.refuse();
  }

  const ServedModel& served;
  const Model& model;
  int64_t context;
  Parameters body;
  Unread unread;
  Pictures pictures;
};

/// What a request asks of its replies, whatever its prompts.
struct Generating {
  Request like;  ///< With all but a prompt.
  std::vector<std::string> stops;
  int64_t choices = 1;  ///< For each prompt.
  bool streams = false;
  std::vector<Token> reply_start;  ///< Fed after the prompt, and not drawn.
  std::optional<InternalsRequest> internals;
};

struct Usage {
  int64_t prompt = 0;
  int64_t reused = 0;  ///< Of the prompt, those that were found in a cache.
  int64_t reply = 0;
};

/// Writes a reply in one API's form. Each function returns what is to be sent for it: events in a
/// stream, and otherwise nothing but the whole at the end.
class Writer {
 public:
  virtual ~Writer() = default;

  virtual std::string add(const Update& update, const Usage& usage) = 0;

  /// `extras` are further members of the reply, or of its last event.
  virtual std::string finish(const Usage& usage, const OrderedJson& extras) = 0;

  /// The event that ends a stream which has failed.
  virtual std::string fail(const ApiError& error) = 0;
};

/// A request that has been understood: what to run, and how to write the reply.
struct Exchange {
  Generating generating;
  std::vector<Request> requests;  ///< `[prompt][choice]`
  std::unique_ptr<Writer> writer;
};

/// Lists a request for each choice of each prompt. Throws if they would hold too much in memory.
Exchange list_requests(Reading& reading, Generating generating,
                       const std::vector<std::vector<Token>>& prompts);

/// `prefix` and 24 random hexadecimal digits.
std::string random_id(std::string_view prefix);

/// `data` as a server-sent event.
std::string event(std::string_view data);

/// The same, with its `type` as the event's name.
std::string named_event(const OrderedJson& data);

}  // namespace bitlens::server
