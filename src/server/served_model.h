#pragma once

#include <map>
#include <optional>
#include <string>

#include "bitlens/adapter.h"
#include "bitlens/model.h"
#include "bitlens/steering.h"

namespace bitlens::server {

/// How a model writes a call of a tool.
enum class CallStyle : uint8_t {
  unknown,
  tagged,  ///< Qwen: <tool_call>{"name": ..., "arguments": ...}</tool_call>, anywhere in a reply.
  bare,    ///< Llama 3: {"name": ..., "parameters": ...}, as the whole reply.
};

constexpr std::string_view kCallStart = "<tool_call>";
constexpr std::string_view kCallEnd = "</tool_call>";
constexpr std::string_view kThoughtStart = "<think>";
constexpr std::string_view kThoughtEnd = "</think>";

/// What requests are read against.
struct ServedModel {
  /// Learns the model's ways by trying its template. Throws for vectors that do not fit it.
  ServedModel(Model served, std::string served_name, std::optional<ChatTemplate> chat,
              std::map<std::string, Steering> vectors);

  Model model;
  std::string name;
  std::optional<ChatTemplate> chat_template;
  std::map<std::string, Steering> steering;
  std::map<std::string, Adapter> adapters;
  CallStyle call_style = CallStyle::unknown;
  bool can_think = false;
};

}  // namespace bitlens::server
