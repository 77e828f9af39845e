#pragma once

#include <string>

#include "bitlens/error.h"

namespace bitlens::server {

/// A failure with its HTTP status.
class ApiError : public Error {
 public:
  ApiError(int http_status, const std::string& message, std::string parameter_name = "",
           std::string short_code = "")
      : Error(message),
        status(http_status),
        parameter(std::move(parameter_name)),
        code(std::move(short_code)) {}

  /// The failure that is being handled, with the status that fits it.
  static ApiError current(int status_of_errors);

  /// The body of the reply, as OpenAI has it and as Anthropic does.
  std::string to_json() const;
  std::string to_anthropic_json() const;

  int status;
  std::string parameter;
  std::string code;
};

}  // namespace bitlens::server
