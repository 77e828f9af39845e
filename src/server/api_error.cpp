#include "server/api_error.h"

#include <nlohmann/json.hpp>

#include "base/text/json_field.h"
#include "bitlens/scheduler.h"
#include "grammar/automaton.h"

namespace bitlens::server {

ApiError ApiError::current(int status_of_errors) {
  try {
    throw;
  } catch (const ApiError& error) {
    return error;
  } catch (const JsonError& error) {
    return {400, std::string(error.path.empty() ? "the body: " : "") + error.what(), error.path};
  } catch (const QueueFull& error) {
    return {429, error.what(), "", "rate_limit_exceeded"};
  } catch (const grammar::TooAmbiguous& error) {
    return {400, error.what()};
  } catch (const InvalidReply& error) {
    return {422, error.what(), "", "invalid_reply"};
  } catch (const Error& error) {
    return {status_of_errors, error.what()};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

std::string ApiError::to_anthropic_json() const {
  const std::map<int, const char*> types = {
      {401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"},
      {413, "request_too_large"},    {429, "rate_limit_error"}, {500, "api_error"},
      {503, "overloaded_error"}};
  const char* type = types.contains(status) ? types.at(status) : "invalid_request_error";
  OrderedJson error = {{"type", type}, {"message", what()}};
  if (!code.empty()) error["details"] = {{"error_code", code}};
  return dump_json({{"type", "error"}, {"error", error}});
}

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
