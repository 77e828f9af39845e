#include "server/openai/api_error.h"

#include <nlohmann/json.hpp>

#include "base/text/json.h"

namespace bitlens::server {

std::string ApiError::to_json() const {
  const auto or_null = [](const std::string& text) {
    return text.empty() ? OrderedJson() : OrderedJson(text);
  };
  const char* type = status >= 500 ? "server_error" : "invalid_request_error";
  if (status == 429) type = "rate_limit_error";
  const OrderedJson error = {
      {"message", what()}, {"type", type}, {"param", or_null(parameter)}, {"code", or_null(code)}};
  return dump_json({{"error", error}});
}

}  // namespace bitlens::server
