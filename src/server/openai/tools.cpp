#include "server/openai/tools.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "grammar/schema.h"
#include "server/openai/exchange.h"

namespace bitlens::server {
namespace {

using grammar::RuleId;

constexpr size_t kMostTools = 128;  // As at OpenAI.

/// The "function" of {"type": "function", "function": {...}}.
Parameters function_of(const Parameter& wrapped) {
  Parameters wrapper(wrapped);
  if (wrapper["type"].string() != "function") wrapper["type"].expected("\"function\"");
  Parameters function(wrapper["function"]);
  refuse_unread(wrapper);
  return function;
}

/// Keeps the tools that an "allowed_tools" choice lists.
void allow_only(const Parameter& choice, ToolUse& use) {
  Parameters wrapper(choice);
  Parameters allowed(wrapper["allowed_tools"]);
  const std::string mode = allowed["mode"].string();
  if (mode != "auto" && mode != "required") allowed["mode"].expected("auto or required");
  use.is_required = mode == "required";
  std::set<std::string> names;
  for (const Parameter& listed : items_of(allowed["tools"])) {
    const std::string name = function_of(listed)["name"].string();
    if (std::ranges::count(use.callable, name, &Tool::name) == 0)
      listed.refuse("there is no such tool in tools");
    names.insert(name);
  }
  if (wrapper["type"].string() != "allowed_tools") wrapper["type"].expected("\"allowed_tools\"");
  refuse_unread(wrapper);
  refuse_unread(allowed);
  std::erase_if(use.callable, [&](const Tool& tool) { return !names.contains(tool.name); });
}

class ReplyRules {
 public:
  ReplyRules(const ToolUse& tools, const ReplySyntax& syntax)
      : tools_(tools), syntax_(syntax), json_(rules_) {}

  Grammar compile(const Parameter& format, const std::optional<OrderedJson>& schema) {
    std::vector<RuleId> answers;
    if (!tools_.callable.empty()) answers.push_back(json_.after_space(calls()));
    if (schema && !tools_.is_required) {
      const RuleId value = format.blame([&] { return grammar::compile_schema(*schema, json_); });
      answers.push_back(json_.after_space(value));
    } else if (!tools_.is_required) {
      answers.push_back(prose_and_calls());
    }
    const RuleId answer = rules_.choice(answers);
    const RuleId gap = rules_.repeat(rules_.text("\n"), 0, 2);
    const RuleId thought = rules_.until(kThoughtEnd, rules_.sequence({gap, answer}), false);
    RuleId root = syntax_.starts_thinking ? thought : answer;
    if (syntax_.may_think && !syntax_.starts_thinking)
      root = rules_.choice({answer, rules_.sequence({rules_.text(kThoughtStart), thought})});
    const auto finish = [&] { return std::move(rules_).finish(root); };
    return schema ? format.blame(finish) : finish();
  }

 private:
  bool is_tagged() const { return syntax_.call_style == CallStyle::tagged; }

  /// A tool that is not strict may have any schema; it is followed if it can be.
  RuleId arguments(const Tool& tool) {
    if (!tool.parameters.present()) return rules_.text("{}");
    OrderedJson schema = tool.parameters.json();
    if (!schema.contains("type")) schema["type"] = "object";
    grammar::Rules trial;  // A failure here leaves our own rules untouched.
    bool is_enforced = true;
    try {
      const RuleId root = grammar::compile_schema(schema, grammar::JsonRules(trial));
      grammar::Rules(trial).finish(root);
    } catch (const Error& error) {
      if (tool.is_strict) tool.parameters.refuse(error.what());
      is_enforced = false;
    }
    return tool.parameters.blame([&] {
      if (is_enforced) return grammar::compile_schema(schema, json_);
      rules_.spend(trial.spent());
      return json_.any_object;
    });
  }

  RuleId call_object() {
    const RuleId key = rules_.text(is_tagged() ? R"("arguments")" : R"("parameters")");
    std::vector<RuleId> objects;
    for (const Tool& tool : tools_.callable) {
      const RuleId name = json_.member(rules_.text(R"("name")"), rules_.text(dump_json(tool.name)));
      objects.push_back(json_.in_braces(
          rules_.sequence({name, json_.comma, json_.member(key, arguments(tool))})));
    }
    return rules_.choice(objects);
  }

  RuleId calls() {
    if (!is_tagged()) return call_object();
    const RuleId body =
        rules_.sequence({json_.space, call_object(), json_.space, rules_.text(kCallEnd)});
    const RuleId another = rules_.sequence({json_.space, rules_.text(kCallStart), body});
    after_first_tag_ = rules_.sequence(
        {body, rules_.repeat(another, 0, tools_.allows_several ? grammar::kUnbounded : 0)});
    return rules_.sequence({rules_.text(kCallStart), after_first_tag_});
  }

  /// Any text in which what looks like a call is a right one.
  RuleId prose_and_calls() {
    if (is_tagged()) return rules_.until(kCallStart, after_first_tag_, true);
    const RuleId start = rules_.byte(~grammar::bytes_in("{ \t\r\n"));
    return json_.after_space(
        rules_.sequence({start, rules_.repeat(rules_.byte(~grammar::ByteSet()), 0)}));
  }

  const ToolUse& tools_;
  const ReplySyntax& syntax_;
  grammar::Rules rules_;
  grammar::JsonRules json_;
  RuleId after_first_tag_ = 0;
};

}  // namespace

ToolUse ToolUse::read(const ServedModel& served, Parameters& body) {
  ToolUse use{.allows_several = body["parallel_tool_calls"].boolean_or(true)};
  if (body["tools"].size() > kMostTools) body["tools"].expected("at most 128 tools");
  for (const Parameter& listed : items_of(body["tools"])) {
    Parameters function = function_of(listed);
    const Parameter parameters = function["parameters"];
    if (parameters.present() && !parameters.is_object()) parameters.expected("a schema");
    use.callable.push_back(
        {function["name"].string(), parameters, function["strict"].boolean_or(false)});
    function.ignore({"description"});
    refuse_unread(function);
  }

  const Parameter choice = body["tool_choice"];
  use.is_required = choice.equals("required") || choice.is_object();
  if (choice.contains("allowed_tools")) {
    allow_only(choice, use);
    use.is_restricted = true;
  } else if (choice.is_object()) {
    const std::string name = function_of(choice)["name"].string();
    std::erase_if(use.callable, [&](const Tool& tool) { return tool.name != name; });
    use.allows_several = false;
  } else if (choice.equals("none")) {
    use.callable.clear();
  } else if (choice.present() && !use.is_required && !choice.equals("auto")) {
    choice.expected("none, auto, required, a function or allowed_tools");
  }
  if (use.is_required && use.callable.empty()) choice.refuse("there is no such tool in tools");
  if (use.callable.empty()) return use;
  if (served.call_style == CallStyle::unknown)
    body["tools"].refuse("this model's template writes calls neither as Qwen's nor as Llama 3's");
  use.shown = body["tools"];
  return use;
}

std::optional<Grammar> reply_grammar(const ToolUse& tools, const Parameter& response_format,
                                     const ReplySyntax& syntax) {
  const std::optional<OrderedJson> schema = read_response_schema(response_format);
  const bool holds_calls = tools.is_required || tools.is_restricted || !tools.allows_several ||
                           std::ranges::any_of(tools.callable, &Tool::is_strict);
  if (!schema && (tools.callable.empty() || !holds_calls)) return std::nullopt;
  return ReplyRules(tools, syntax).compile(response_format, schema);
}

}  // namespace bitlens::server
