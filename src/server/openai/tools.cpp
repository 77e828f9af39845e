#include "server/openai/tools.h"

namespace bitlens::server {
namespace {

/// The "function" of {"type": "function", "function": {...}}.
Parameter function_of(Reading& reading, const Parameter& wrapped) {
  Parameters wrapper(wrapped);
  if (wrapper["type"].string() != "function") wrapper["type"].expected("\"function\"");
  wrapper.ignore({"function", "cache_control"});
  reading.unread.note(wrapper);
  return wrapped["function"];
}

void read_function(Reading& reading, const Parameter& given, ChatRequest& request) {
  Parameters function(given);
  request.add_tool(function["name"], function["description"], function["parameters"],
                   function["strict"]);
  reading.unread.note(function);
  request.tools.back()["function"] = given.json();  // A template shows it as it was written.
}

void read_tool_choice(Reading& reading, const Parameter& choice, ChatRequest& request) {
  if (!choice.is_object()) return request.choose_tools_by_word(choice);
  if (!choice["type"].equals("allowed_tools"))
    return request.require_tool(function_of(reading, choice)["name"]);
  Parameters wrapper(choice);
  Parameters allowed(wrapper["allowed_tools"]);
  std::vector<Parameter> names;
  for (const Parameter& listed : items_of(allowed["tools"]))
    names.push_back(function_of(reading, listed)["name"]);
  request.allow_only(names, allowed["mode"]);
  wrapper.ignore({"type"});
  reading.unread.note(wrapper);
  reading.unread.note(allowed);
}

}  // namespace

bool read_tools(Reading& reading, ChatRequest& request) {
  Parameters& body = reading.body;
  request.expectation.may_call_several = body["parallel_tool_calls"].boolean_or(true);
  if (!body["tools"].present() && body["functions"].present()) {
    for (const Parameter& function : items_of(body["functions"]))
      read_function(reading, function, request);
    const Parameter choice = body["function_call"];
    choice.is_object() ? request.require_tool(choice["name"])
                       : request.choose_tools_by_word(choice);
    request.expectation.may_call_several = false;
    return true;
  }
  for (const Parameter& tool : items_of(body["tools"]))
    read_function(reading, function_of(reading, tool), request);
  read_tool_choice(reading, body["tool_choice"], request);
  return false;
}

}  // namespace bitlens::server
