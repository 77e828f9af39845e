#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bitlens/scheduler.h"

namespace bitlens {

/// What to look at in a sequence.
struct InternalsRequest {
  std::vector<std::string> activations;  ///< From Model::hook_names().
  /// If it is set, the logit lens is computed, with this many of the likeliest tokens.
  std::optional<int64_t> lens_alternatives;
  int64_t lens_first_layer = 0;  ///< The lens leaves out those before it.
  int64_t first = 0;             ///< The positions that are wanted. They are cut to the sequence.
  int64_t end = INT64_MAX;
};

struct Internals {
  int64_t first = 0;
  int64_t end = 0;
  /// Each is `[positions, ...]`, but attention's scores and pattern are `[heads, positions, end]`.
  std::map<std::string, Array> activations;
  /// `[layers][positions]`: the next token, as the final norm and the head score it from that
  /// layer's output. After the last token of the sequence, it is the likeliest.
  std::vector<std::vector<ScoredToken>> lens;
};

/// Counts the values that read_internals() returns for some activations.
class ActivationSizes {
 public:
  /// Runs one token. Throws for a name that is unknown, or whose activation is not one of tokens.
  ActivationSizes(const Model& model, const InternalsRequest& wanted);

  /// For a sequence of so many tokens.
  int64_t values(int64_t length) const;

 private:
  int64_t first_;
  int64_t end_;
  int64_t per_position_ = 0;
  int64_t per_pair_ = 0;  ///< Of positions.
};

/// Runs a request's prompt again, with its pictures, steering and adapter. On the CPU the values
/// are those that a scheduler had. It stops early if `options.is_cancelled` says so.
Internals read_internals(const Model& model, const Request& request,
                         const InternalsRequest& wanted);

}  // namespace bitlens
