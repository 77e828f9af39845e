#pragma once

#include "bitlens/grammar.h"
#include "server/openai/parameters.h"
#include "server/openai/reply_parser.h"

namespace bitlens::server {

struct Tool {
  std::string name;
  Parameter parameters;  ///< A schema, if present.
  bool is_strict = false;
};

/// `tools`, `tool_choice` and `parallel_tool_calls`.
struct ToolUse {
  static ToolUse read(const ServedModel& served, Parameters& body);

  Parameter shown;  ///< What the template is given: absent for no tools.
  std::vector<Tool> callable;
  bool is_required = false;
  bool is_restricted = false;  ///< The model is shown tools that it may not call.
  bool allows_several = true;
};

/// What a reply is held to, if the tools or `response_format` hold it to anything.
std::optional<Grammar> reply_grammar(const ToolUse& tools, const Parameter& response_format,
                                     const ReplySyntax& syntax);

}  // namespace bitlens::server
