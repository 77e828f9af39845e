#include "server/http/request_log.h"

#include <algorithm>

#include "base/log.h"
#include "base/text/printable.h"

namespace bitlens::server {

void RequestLog::note_answer(std::string_view method, std::string_view path, int status) const {
  log(LogLevel::info, "{} {} {}", one_line(method), one_line(path), status);
}

void RequestLog::note_refusal(std::string_view method, std::string_view path, int status,
                              std::string_view reason) {
  const std::lock_guard lock(mutex_);
  allowance_ = std::min(allowance_ + since_last_.seconds(), kMostInABurst);
  since_last_ = {};
  const bool warns = allowance_ >= 1 && status != 499;
  if (warns) --allowance_;
  log(warns ? LogLevel::warning : LogLevel::info, "{} {} {}: {}", one_line(method), one_line(path),
      status, one_line(reason));
}

}  // namespace bitlens::server
