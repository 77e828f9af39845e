#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "hub/names.h"

namespace bitlens::hub {
namespace {

constexpr long kWholeContent = 200;
constexpr long kPartialContent = 206;

/// "scheme://host[:port]".
std::string_view origin_of(std::string_view url) {
  return url.substr(0, url.find('/', url.find("://") + 3));
}

std::string describe_status(long status, bool has_token) {
  switch (status) {
    case 401:
      return has_token ? "the hub rejected the access token (HTTP 401); check HF_TOKEN"
                       : "the model does not exist, or is private or gated (HTTP 401); check the "
                         "name, or set HF_TOKEN";
    case 403:
      return "access is denied (HTTP 403); for a gated model, accept its terms on its page and "
             "set HF_TOKEN";
    case 404: return "not found on the hub (HTTP 404); check the name";
    case 429: return "the hub is limiting requests (HTTP 429); try again later, or set HF_TOKEN";
    default: return fmt::format("the hub answered HTTP {}", status);
  }
}

/// The hub says when its limit resets as `RateLimit: "api";r=0;t=55`, and a mirror may use
/// Retry-After.
long seconds_to_wait(const Headers& headers) {
  if (const auto asked = headers.find("RETRY-AFTER"); asked != headers.end())
    return std::strtol(asked->second.c_str(), nullptr, 10);
  const auto limit = headers.find("RATELIMIT");
  if (limit == headers.end()) return 0;
  std::string fields = limit->second;
  std::erase(fields, ' ');
  constexpr std::string_view kUsedUp = ";r=0;t=";
  const size_t start = fields.find(kUsedUp);
  return start == std::string::npos ? 0 : std::strtol(&fields[start + kUsedUp.size()], nullptr, 10);
}

std::chrono::milliseconds retry_delay(int failures, const Headers& headers) {
  constexpr long kLongestSeconds = 30;
  const long seconds = seconds_to_wait(headers);
  if (seconds > 0) return std::chrono::seconds(std::min(seconds, kLongestSeconds));
  return std::chrono::milliseconds(125 << failures);
}

}  // namespace

/// One request and its response.
struct HttpClient::Exchange {
  CURL* curl = nullptr;
  const Request* request = nullptr;
  uint64_t first_byte = 0;
  uint64_t received = 0;
  long status = 0;
  Headers headers;
  std::string redirect;
  CURLcode result = CURLE_OK;
  std::string failure;
  std::exception_ptr exception;  ///< Held here because it cannot pass through libcurl.

  bool has_content() const { return status == kWholeContent || status == kPartialContent; }

  bool may_succeed_later() const {
    if (result == CURLE_OK) return status == 408 || status == 429 || status >= 500;
    return result != CURLE_PEER_FAILED_VERIFICATION && result != CURLE_SSL_CACERT_BADFILE &&
           result != CURLE_URL_MALFORMAT && result != CURLE_WRITE_ERROR;
  }

  void take_header(std::string_view line) {
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) return;
    headers[to_upper(line.substr(0, colon))] = line.substr(colon + 1);
  }

  /// Returns whether to go on.
  bool take_body(std::string_view bytes) {
    constexpr uint64_t kLongestErrorPage = 1 << 20;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    // A server may ignore the range and send everything.
    const uint64_t start = status == kPartialContent ? first_byte : 0;
    if (has_content()) request->on_bytes(start + received, bytes);
    received += bytes.size();
    return has_content() || received <= kLongestErrorPage;
  }

  template <bool kIsHeader>
  static size_t receive(char* data, size_t /*item_size*/, size_t size, void* self) {
    Exchange& exchange = *static_cast<Exchange*>(self);
    try {
      if (kIsHeader) exchange.take_header({data, size});
      return kIsHeader || exchange.take_body({data, size}) ? size : 0;
    } catch (...) {
      exchange.exception = std::current_exception();
      return 0;
    }
  }
};

HttpClient::HttpClient(Settings settings) : settings_(std::move(settings)) {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (kStarted == CURLE_OK) curl_.reset(curl_easy_init(), curl_easy_cleanup);
  if (!curl_) fail("cannot start libcurl");
}

HttpClient::Exchange HttpClient::send(const std::string& url, const Request& request,
                                      uint64_t offset) {
  CURL* curl = curl_.get();
  Exchange exchange{.curl = curl, .request = &request, .first_byte = offset};
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "bitlens");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, request.timeout_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, request.timeout_seconds);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Exchange::receive<true>);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Exchange::receive<false>);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  if (request.stop_at) {
    const std::string range = fmt::format("{}-{}", offset, request.stop_at(offset) - 1);
    curl_easy_setopt(curl, CURLOPT_RANGE, range.c_str());
  } else if (offset > 0) {
    curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", offset).c_str());
  }
  if (!settings_.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.ca_file.c_str());
  if (!settings_.ca_folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, settings_.ca_folder.c_str());
  }
  if (!settings_.token.empty() && origin_of(url) == origin_of(settings_.endpoint)) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }

  exchange.result = curl_easy_perform(curl);
  if (exchange.exception) std::rethrow_exception(exchange.exception);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &exchange.status);
  char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) exchange.redirect = redirect;

  if (exchange.result != CURLE_OK) {
    exchange.failure =
        fmt::format("cannot reach {}: {}", origin_of(url), curl_easy_strerror(exchange.result));
  } else if (!exchange.has_content()) {
    exchange.failure = describe_status(exchange.status, !settings_.token.empty());
  }
  return exchange;
}

// Done here and not by libcurl, so that one rule decides where the token goes.
HttpClient::Exchange HttpClient::follow_redirects(const Request& request, uint64_t offset) {
  constexpr int kMostRedirects = 10;
  const bool allow_plain = settings_.endpoint.starts_with("http://");
  std::string url = request.url;
  for (int hop = 0; hop <= kMostRedirects; ++hop) {
    if (!url.starts_with("https://") && !(allow_plain && url.starts_with("http://"))) {
      throw Unavailable(fmt::format("the hub pointed to {}, which is not https", origin_of(url)));
    }
    Exchange exchange = send(url, request, offset);
    if (exchange.redirect.empty()) return exchange;
    url = exchange.redirect;
  }
  throw Unavailable(fmt::format("the hub redirected more than {} times", kMostRedirects));
}

Headers HttpClient::get(const Request& request) {
  const auto bytes_held = [&] { return request.resume_from ? request.resume_from() : 0; };
  uint64_t most_held = bytes_held();
  int failures = 0;
  while (true) {
    const Exchange exchange = follow_redirects(request, bytes_held());
    if (exchange.failure.empty()) return exchange.headers;
    failures = bytes_held() > most_held ? 0 : failures + 1;
    most_held = std::max(most_held, bytes_held());
    if (!exchange.may_succeed_later() || failures >= request.attempts) {
      throw Unavailable(exchange.failure);
    }
    const std::chrono::milliseconds delay = retry_delay(failures, exchange.headers);
    log(delay >= std::chrono::seconds(2) ? LogLevel::warning : LogLevel::info,
        "{}; trying again in {} ms", exchange.failure, delay.count());
    std::this_thread::sleep_for(delay);
  }
}

}  // namespace bitlens::hub
