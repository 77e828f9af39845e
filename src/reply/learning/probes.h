#pragma once

// Conversations that are made to be recognized in what a template writes of them.

#include <optional>

#include "base/text/json.h"
#include "reply/syntax.h"

namespace bitlens::reply::probe {

constexpr std::string_view kQuestion = "ZqQuestion";
constexpr std::string_view kThought = "ZqThought";
constexpr std::string_view kText = "ZqText";
constexpr std::string_view kResult = "ZqResult";
constexpr std::string_view kDescription = "ZqDescription";
// A digit follows each of these.
constexpr std::string_view kName = "zq_name";
constexpr std::string_view kKey = "zq_key";
constexpr std::string_view kId = "ZqCallId";
// A string starts and ends with these.
constexpr std::string_view kStringStart = "ZqFrom";
constexpr std::string_view kStringEnd = "ZqTo";
constexpr int kNumber = 73519;

OrderedJson string(std::string_view middle = "");

/// The assistant's message, with a call for each list of arguments' values.
OrderedJson answer(std::string_view thought, std::string_view text,
                   const std::vector<std::vector<OrderedJson>>& calls = {});

/// A template's variables: the question, any answer, and tools that fit its calls.
OrderedJson conversation(const OrderedJson& answer);

/// A word, a tag, a mark or a run of whitespace, or else what a probe put there.
struct Lexeme {
  Piece piece;
  std::optional<Place> body;  ///< If it is a probe's thought, text or value.

  bool is_space() const { return !body && piece.kind == Piece::Kind::space; }
  bool operator==(const Lexeme&) const = default;
};

using Lexemes = std::vector<Lexeme>;

Lexemes lex(std::string_view text);

/// The markers between the bodies of a turn, the first from Place::start and the last to
/// Place::end.
std::vector<Marker> cut_into_markers(const Lexemes& turn);

/// The pieces of a marker's text, in which NAME is the function's.
Pieces pieces_of(std::string_view text);

}  // namespace bitlens::reply::probe
