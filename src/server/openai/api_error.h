#pragma once

#include <string>

#include "bitlens/error.h"

namespace bitlens::server {

/// A failure with its HTTP status. Any other Error in reading a request is a 400.
class ApiError : public Error {
 public:
  ApiError(int http_status, const std::string& message, std::string parameter_name = "",
           std::string short_code = "")
      : Error(message),
        status(http_status),
        parameter(std::move(parameter_name)),
        code(std::move(short_code)) {}

  /// The body of the reply, as OpenAI has it.
  std::string to_json() const;

  int status;
  std::string parameter;
  std::string code;
};

}  // namespace bitlens::server
