#include "hub/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <initializer_list>

#include "base/error.h"
#include "base/os/system.h"
#include "hub/names.h"

namespace bitlens::hub {
namespace {

/// The value of the first of `names` that is set and not empty.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

bool is_on(std::initializer_list<const char*> names) {
  const std::string value = to_upper(variable(names));
  return value == "1" || value == "TRUE" || value == "YES" || value == "ON";
}

std::filesystem::path home_folder() {
  if (std::string home = variable({"HOME"}); !home.empty()) return home;
  if (const passwd* user = getpwuid(getuid())) return user->pw_dir;
  fail("there is no home folder for the model cache; set HF_HOME");
}

std::filesystem::path expand_tilde(const std::string& path) {
  if (path == "~") return home_folder();
  if (path.starts_with("~/")) return home_folder() / path.substr(2);
  return path;
}

std::filesystem::path huggingface_home() {
  if (const std::string home = variable({"HF_HOME"}); !home.empty()) return expand_tilde(home);
  const std::string caches = variable({"XDG_CACHE_HOME"});
  return (caches.empty() ? home_folder() / ".cache" : expand_tilde(caches)) / "huggingface";
}

std::string read_token() {
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  // HF_TOKEN is the only way to give a token explicitly, so this spares it.
  if (token.empty() && !is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) {
    const std::string path = variable({"HF_TOKEN_PATH"});
    std::ifstream(path.empty() ? huggingface_home() / "token" : expand_tilde(path)) >> token;
  }
  // A line break would end the header that carries the token.
  std::erase_if(token, [](unsigned char c) { return c <= ' '; });
  return token;
}

long timeout_seconds(const char* name, long otherwise) {
  constexpr long kLongest = 3600;
  const long seconds = std::strtol(variable({name}).c_str(), nullptr, 10);
  return seconds > 0 ? std::min(seconds, kLongest) : otherwise;
}

std::string read_endpoint() {
  std::string endpoint = variable({"HF_ENDPOINT"});
  if (endpoint.empty()) return "https://huggingface.co";
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    fail("HF_ENDPOINT must start with https:// or http://, found '{}'", endpoint);
  }
  return endpoint;
}

/// A packaged libcurl knows only where the system that built it keeps its certificates, and the
/// archive of the command brings some for a system that has none.
std::string find_certificates() {
  std::string chosen = variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"});
  const std::filesystem::path usual[] = {
      "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
      "/etc/ssl/ca-bundle.pem",
      program_path().parent_path() / "../share/bitlens/ca-certificates.crt"};
  std::error_code ignored;
  for (const std::filesystem::path& file : usual) {
    if (chosen.empty() && file.is_absolute() && std::filesystem::is_regular_file(file, ignored))
      chosen = file;
  }
  return chosen;
}

}  // namespace

Settings read_settings() {
  const std::string cache = variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return {
      .endpoint = read_endpoint(),
      .token = read_token(),
      .cache = cache.empty() ? huggingface_home() / "hub" : expand_tilde(cache),
      .offline = is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
      .ca_file = find_certificates(),
      .ca_folder = variable({"SSL_CERT_DIR"}),
      .listing_timeout_seconds = timeout_seconds("HF_HUB_ETAG_TIMEOUT", 10),
      .download_timeout_seconds = timeout_seconds("HF_HUB_DOWNLOAD_TIMEOUT", 30),
  };
}

}  // namespace bitlens::hub
