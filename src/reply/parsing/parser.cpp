#include "reply/parsing/parser.h"

#include <nlohmann/json.hpp>
#include <utility>

namespace bitlens::reply {
namespace {

/// Empty for JSON's.
std::string own_quote_of(const ReplySyntax& syntax) {
  return syntax.values.has_escapes ? "" : syntax.values.quote;
}

bool is_json_object(std::string_view text) {
  try {
    return parse_json(text).is_object();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

ReplyParser::ReplyParser(std::shared_ptr<const ReplySyntax> syntax,
                         std::shared_ptr<const Expectation> expectation)
    : syntax_(std::move(syntax)),
      expectation_(std::move(expectation)),
      thought_({}, true),
      text_(expectation_->stops, !expectation_->tools.empty() || syntax_->pads_text_after) {
  text_.drop_leading_space(syntax_->pads_text_before);
}

void ReplyParser::start_after(std::string_view prompt) {
  if (const std::optional<std::string>& continued = expectation_->continued) {
    ReplyParser trial(syntax_, std::make_shared<const Expectation>());
    if (!expectation_->is_continued_in_prompt) trial.start_after(prompt);
    trial.push(*continued);
    place_ = trial.place_ == Place::thought ? Place::thought : Place::text;
    text_.drop_leading_space(false);
    return;
  }
  constexpr size_t kLongestMarkup = 200;
  prompt = prompt.substr(0, prompt.find_last_not_of(kWhitespace) + 1);
  for (size_t size = std::min(prompt.size(), kLongestMarkup); size > 0; --size) {
    ReplyParser trial = *this;
    trial.buffer_ = prompt.substr(prompt.size() - size);
    const Sighting first = trial.look(0);
    if ((first.marker == nullptr && !first.must_wait) || !trial.push("").empty()) continue;
    // What is left may be the start of a marker, as with a header that a turn repeats.
    const std::string_view rest = without_leading_space(trial.pending());
    if (is_in_call(trial.place_) ||
        !(rest.empty() || (rest.starts_with('<') && rest.ends_with('>'))))
      continue;
    *this = std::move(trial);
    return;
  }
}

Parts ReplyParser::push(std::string_view text, Ending ending) {
  buffer_.erase(0, std::exchange(used_, 0));
  buffer_ += text;
  ending_ = ending;
  for (bool goes_on = true; goes_on && !has_stopped();) {
    switch (place_) {
      case Place::start:
      case Place::answer:
      case Place::end: goes_on = read_start(); break;
      case Place::thought:
      case Place::text: goes_on = read_prose(); break;
      case Place::name: goes_on = read_marker_in_call(); break;
      case Place::arguments: goes_on = read_arguments(); break;
      case Place::string: goes_on = read_string(); break;
      case Place::value: goes_on = read_value(); break;
    }
    const bool has_arguments = is_in_call(place_) && place_ != Place::name;
    if (has_arguments && expectation_->streams_calls && !call_.name.empty()) pass_on_call();
  }
  if (is_last() || has_stopped()) {
    add_part(parts_, Part::Kind::thought, thought_.pause(false));
    add_part(parts_, Part::Kind::text, text_.pause(has_stopped() || !syntax_->pads_text_after));
  }
  return std::exchange(parts_, {});
}

/// Whether a marker that fits `text`, wholly or to the reply's end, is meant as one.
bool ReplyParser::counts(const Marker& marker, const Match& match, std::string_view text) const {
  const bool is_whole = match.fit == Match::Fit::whole;
  if (marker.to != Place::end) {
    return is_whole && (!marker.opens_calls() || marker.is_distinct() ||
                        expectation_->find(match.name) != nullptr);
  }
  // The stop token, which is no part of the text, may stand for the rest of a last marker.
  if (marker.from == Place::text) {
    return without_leading_space(text.substr(match.length)).empty() &&
           (is_whole || (match.last != nullptr && match.last->is_tag()));
  }
  if (is_whole || marker.from == Place::arguments) return match.length == text.size() || is_whole;
  return ending_ == Ending::whole && match.last != nullptr &&
         (marker.from != Place::string || match.length > 1);
}

ReplyParser::Sighting ReplyParser::look(size_t offset) const {
  const std::string_view text = pending().substr(offset);
  const MatchContext context{expectation_->tools, call_.key, is_last()};
  Sighting best;
  for (const Marker& marker : syntax_->markers) {
    const bool leaves_here =
        marker.from == place_ || (place_ == Place::start && marker.from == Place::answer);
    if (!leaves_here || (marker.opens_calls() && expectation_->tools.empty())) continue;
    const Match match = match_marker(marker, text, context);
    if (match.fit == Match::Fit::none) continue;
    if (match.fit == Match::Fit::so_far && !is_last()) return {.must_wait = true};
    if (!counts(marker, match, text)) continue;
    if (marker.from == Place::text && marker.to == Place::end && !is_last())
      return {.must_wait = true};
    // Outside a call, a marker of no text would lead nowhere new.
    if (match.length == 0 && !is_in_call(place_)) continue;
    // A marker of a string may also fit that of a value whose type is any word.
    const size_t length = match.length + (marker.to == Place::string ? 1 : 0);
    if (best.marker == nullptr || length > best.match.length) best = {&marker, match};
  }
  return best;
}

std::string_view ReplyParser::take(size_t size) {
  const std::string_view taken = pending().substr(0, size);
  used_ += taken.size();
  if (is_in_call(place_)) call_.written += taken;
  return taken;
}

bool ReplyParser::read_start() {
  const size_t space = pending().size() - without_leading_space(pending()).size();
  const Sighting sighting = look(space);
  if (sighting.must_wait) return false;
  if (sighting.marker != nullptr) return follow(sighting, space);
  place_ = Place::text;
  return true;
}

bool ReplyParser::read_prose() {
  size_t size = 0;
  Sighting sighting;
  for (; size < pending().size(); ++size) {
    sighting = look(size);
    if (sighting.must_wait || sighting.marker != nullptr) break;
  }
  const bool is_thought = place_ == Place::thought;
  add_part(parts_, is_thought ? Part::Kind::thought : Part::Kind::text,
           (is_thought ? thought_ : text_).push(take(size)));
  return sighting.marker != nullptr && !has_stopped() && follow(sighting);
}

bool ReplyParser::read_arguments() {
  while (call_.arguments.empty() || !call_.nesting.is_outside()) {
    const size_t size = pending().empty() ? 0 : call_.nesting.read(pending());
    if (size == 0) return is_last() && give_up_call();
    call_.arguments += take(size);
  }
  return read_marker_in_call();
}

bool ReplyParser::read_string() {
  size_t size = 0;
  const auto keep = [&] {
    const std::string_view text = take(std::exchange(size, 0));
    if (call_.types) call_.value += text;
    if (!call_.types) call_.arguments += escape_json(text);
  };
  while (size < pending().size()) {
    if (syntax_->strings_have_escapes && pending()[size] == '\\') {
      keep();
      if (take(translate_escape(pending(), call_.arguments)).empty()) break;
      continue;
    }
    const Sighting sighting = look(size);
    if (sighting.must_wait) break;
    if (sighting.marker != nullptr) {
      keep();
      return follow(sighting);
    }
    ++size;
  }
  keep();
  return is_last() && give_up_call();
}

bool ReplyParser::read_value() {
  while (!pending().empty()) {
    const Sighting sighting = call_.nesting.is_outside() ? look(0) : Sighting();
    if (sighting.marker != nullptr) return follow(sighting);
    const size_t size = sighting.must_wait ? 0 : call_.nesting.read(pending());
    if (size == 0) break;
    call_.value += take(size);
  }
  return is_last() && give_up_call();
}

bool ReplyParser::read_marker_in_call() {
  const size_t space = pending().size() - without_leading_space(pending()).size();
  const Sighting sighting = look(space);
  if (sighting.must_wait) return false;
  return sighting.marker != nullptr ? follow(sighting, space) : give_up_call();
}

bool ReplyParser::follow(const Sighting& sighting, size_t offset) {
  const Marker& marker = *sighting.marker;
  const Match& match = sighting.match;
  if (!finish_value()) return give_up_call();
  const bool leaves_call =
      is_in_call(place_) && (marker.to == Place::name || marker.to == Place::end);
  if (leaves_call && call_.name.empty() && marker.to == Place::end) call_.name = match.name;
  if (leaves_call && !finish_call()) return give_up_call();

  if (!is_in_call(place_)) {
    add_part(parts_, Part::Kind::thought, thought_.pause(false));
    add_part(parts_, Part::Kind::text, text_.pause(false));
  }
  if (leaves_call || !is_in_call(place_)) call_ = {.name = std::string(match.name)};
  place_ = marker.to == Place::end ? Place::answer : marker.to;
  if (place_ == Place::string || place_ == Place::value)
    begin_argument(marker, std::string(match.key));
  take(offset + match.length);
  return true;
}

void ReplyParser::begin_argument(const Marker& marker, std::string key) {
  call_.arguments += (call_.arguments.empty() ? "{" : ",") + dump_json(key) + ":";
  call_.key = std::move(key);
  call_.value.clear();
  call_.nesting = Nesting(own_quote_of(*syntax_));
  call_.types.reset();
  if (marker.is_untyped) {
    const Tool* tool = expectation_->find(call_.name);
    call_.types = tool != nullptr ? argument_types(*tool, call_.key) : std::set<std::string>();
    if (call_.types->size() == 1 && call_.types->contains("string")) call_.types.reset();
  }
  if (place_ == Place::string && !call_.types) call_.arguments += '"';
}

/// Returns whether the argument that ends here, if any, is well formed.
bool ReplyParser::finish_value() {
  if (place_ == Place::string)
    call_.arguments += call_.types ? untyped_to_json(call_.value, *call_.types) : "\"";
  if (place_ != Place::value) return true;
  const std::optional<std::string> json = literal_to_json(call_.value, own_quote_of(*syntax_));
  call_.arguments += json.value_or("");
  return json.has_value();
}

/// Returns whether the call is well formed.
bool ReplyParser::finish_call() {
  if (place_ != Place::arguments) call_.arguments += call_.arguments.empty() ? "{}" : "}";
  if (call_.name.empty() || !is_json_object(call_.arguments)) return false;
  pass_on_call();
  ++whole_calls_;
  return true;
}

void ReplyParser::pass_on_call() {
  if (!std::exchange(call_.is_announced, true)) add_part(parts_, Part::Kind::call, call_.name);
  add_part(parts_, Part::Kind::arguments,
           std::string_view(call_.arguments)
               .substr(std::exchange(call_.passed_on, call_.arguments.size())));
}

bool ReplyParser::give_up_call() {
  if (call_.is_announced) {
    pass_on_call();
    has_broken_call_ = true;
  } else {
    add_part(parts_, Part::Kind::text, text_.push(call_.written));
  }
  place_ = Place::text;
  return true;
}

}  // namespace bitlens::reply
