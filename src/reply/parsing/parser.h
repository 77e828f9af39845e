#pragma once

#include <memory>

#include "reply/parsing/literals.h"
#include "reply/parsing/matching.h"
#include "reply/parsing/parts.h"

namespace bitlens::reply {

enum class Ending : uint8_t {
  not_yet,
  whole,  ///< The model ended the reply.
  cut,    ///< A limit did.
};

/// Takes a reply apart as it grows. The result does not depend on how its text is cut into chunks.
class ReplyParser {
 public:
  ReplyParser(std::shared_ptr<const ReplySyntax> syntax,
              std::shared_ptr<const Expectation> expectation);

  /// Reads the markup with which a prompt ends, such as an opened thought.
  void start_after(std::string_view prompt);

  /// What `text` adds to the reply.
  Parts push(std::string_view text, Ending ending = Ending::not_yet);

  Place place() const { return place_; }

  /// What it has been given but cannot yet tell the meaning of.
  std::string_view pending() const { return std::string_view(buffer_).substr(used_); }

  /// Whether the text has met a stop string.
  bool has_stopped() const { return text_.has_stopped(); }
  const std::string& met_stop() const { return text_.met_stop(); }

  /// Whether it has passed on calls, and all were well formed.
  bool has_called() const { return whole_calls_ > 0 && !has_broken_call_; }

 private:
  /// What starts at some point of the pending text.
  struct Sighting {
    const Marker* marker = nullptr;
    Match match;
    bool must_wait = false;  ///< More text could make it a marker, or a longer one.
  };

  struct Call {
    std::string name;
    std::string arguments;  ///< As JSON, so far.
    std::string written;    ///< As the model has it, so far.
    size_t passed_on = 0;   ///< Bytes of the arguments.
    bool is_announced = false;
    std::string key;
    std::string value;                           ///< One that is translated when it is whole.
    std::optional<std::set<std::string>> types;  ///< If they must tell what the value is.
    Nesting nesting;
  };

  bool is_last() const { return ending_ != Ending::not_yet; }
  bool counts(const Marker& marker, const Match& match, std::string_view text) const;
  Sighting look(size_t offset) const;
  std::string_view take(size_t size);

  // Each uses what it can of the pending text, and returns whether the place has changed.
  bool read_start();
  bool read_prose();
  bool read_arguments();
  bool read_string();
  bool read_value();
  bool read_marker_in_call();
  bool follow(const Sighting& sighting, size_t offset = 0);
  bool give_up_call();

  bool finish_value();
  bool finish_call();
  void begin_argument(const Marker& marker, std::string key);
  void pass_on_call();

  std::shared_ptr<const ReplySyntax> syntax_;
  std::shared_ptr<const Expectation> expectation_;
  Place place_ = Place::start;
  Ending ending_ = Ending::not_yet;
  std::string buffer_;
  size_t used_ = 0;
  Parts parts_;
  Prose thought_;
  Prose text_;
  Call call_;
  int64_t whole_calls_ = 0;
  bool has_broken_call_ = false;
};

}  // namespace bitlens::reply
