#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace bitlens::hub {

/// How to reach the hub and where to keep its files.
struct Settings {
  std::string endpoint;  ///< The hub's URL, with no slash at the end.
  std::string token;     ///< Empty: anonymous.
  std::filesystem::path cache;
  bool offline = false;
  std::string ca_file;  ///< Empty: libcurl's own.
  std::string ca_folder;
  /// How long a request may go without receiving anything.
  long listing_timeout_seconds = 0;
  long download_timeout_seconds = 0;
  /// A larger file is fetched in ranges of this size: the hub refuses to send very large ones
  /// whole.
  uint64_t largest_request_bytes = uint64_t{8} << 30;
};

/// Reads the environment variables and the token file that huggingface_hub reads.
Settings read_settings();

}  // namespace bitlens::hub
