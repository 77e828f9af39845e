#pragma once

// How a model lays out a reply, as a graph. A place is a kind of text, such as a thought or an
// argument's value, and a marker is the markup that leads from one place to the next:
//
//   start --<think>--> thought --</think>--> answer --<tool_call>{"name": "NAME--> name
//   name --", "arguments":--> arguments --}</tool_call>--> end
//
// The parser and the grammar both walk this graph, so they know no model's syntax.

#include <span>
#include <string>
#include <vector>

#include "grammar/json_rules.h"

namespace bitlens::reply {

enum class Place : uint8_t {
  start,
  thought,
  answer,  ///< After any thought, and before text or calls.
  text,
  name,       ///< Just after a call's name.
  arguments,  ///< All of them, as a JSON object.
  string,     ///< One argument that is a string, as it stands.
  value,      ///< One argument of another type.
  end,
};

inline bool is_in_call(Place place) { return place >= Place::name && place != Place::end; }

/// A part of a marker.
struct Piece {
  enum class Kind : uint8_t {
    literal,
    space,
    name,      ///< Of the function.
    key,       ///< Of the argument that follows.
    same_key,  ///< Of the argument before.
    word,      ///< Any will do, as for a call's id.
    number,
  };

  Kind kind = Kind::literal;
  std::string text;  ///< For a literal or a space.

  /// Whether it is such as `<think>` or `[ARGS]`.
  bool is_tag() const {
    return kind == Kind::literal && text.size() > 2 && (text[0] == '<' || text[0] == '[');
  }

  bool operator==(const Piece&) const = default;
};

using Pieces = std::vector<Piece>;

struct Marker {
  Place from;
  Place to;
  Pieces pieces;
  /// It is understood, but a grammar does not offer it.
  bool is_variant = false;
  /// It leads to a string whatever the argument's type, which only the tool's schema tells.
  bool is_untyped = false;

  bool opens_calls() const { return !is_in_call(from) && is_in_call(to); }

  /// Whether ordinary text would not start as it does. If it would, only a tool's name tells a call
  /// from an answer.
  bool is_distinct() const;

  /// The text that gives it away: its first tag, or its literals up to a space or a hole.
  std::string trigger() const;

  bool operator==(const Marker&) const = default;
};

struct ReplySyntax {
  /// Adds a marker, unless it has one like it.
  void add(Marker marker);

  /// The first that is no variant, or null.
  const Marker* find(Place from, Place to) const;

  bool can_think() const { return find(Place::thought, Place::answer) != nullptr; }

  /// A call as the model writes it, with one argument. Empty if it writes none.
  std::string example_call(std::string_view name, std::string_view key,
                           std::string_view value) const;

  std::vector<Marker> markers;
  grammar::Notation values;           ///< At Place::value.
  bool strings_have_escapes = false;  ///< At Place::string.
  bool pads_text_before = false;      ///< Whitespace at that end of the text is markup.
  bool pads_text_after = false;
};

/// The pieces' text, with these in the holes.
std::string spell(std::span<const Piece> pieces, std::string_view name = "",
                  std::string_view key = "");

constexpr std::string_view kWhitespace = " \t\r\n";

inline std::string_view without_leading_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kWhitespace), text.size()));
}

}  // namespace bitlens::reply
