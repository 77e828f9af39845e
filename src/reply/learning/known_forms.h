#pragma once

// What models write that their templates do not show.

#include <functional>

#include "reply/syntax.h"

namespace bitlens::reply {

/// Whether a model's vocabulary has a token with this text, or its template mentions it.
using Knows = std::function<bool(std::string_view text)>;

/// How calls are written into a message, for a template that writes none.
struct CallForm {
  std::string_view sign;    ///< What a model knows if it was trained on this form.
  std::string_view source;  ///< A template over `calls`.

  bool is_generic() const { return sign.empty(); }
};

/// The form that the model knows, or else the generic one.
const CallForm& choose_call_form(const Knows& knows);

/// Adds the markers of thoughts that the model knows, if any.
void add_known_thoughts(const Knows& knows, ReplySyntax& syntax);

/// Adds the other ways in which models write the calls of their template.
void add_known_variants(ReplySyntax& syntax);

}  // namespace bitlens::reply
