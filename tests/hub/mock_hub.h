#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace bitlens::testing {

/// Serves one repository, "owner/name", on the loopback interface, two files to a page. Its
/// public fields may be changed while no request is under way.
class MockHub {
 public:
  struct Request {
    std::string path;
    std::string authorization;
    std::string range;
  };

  MockHub();
  ~MockHub();

  std::string url() const;
  std::vector<Request> requests() const;

  /// The requests for the content of `file`.
  std::vector<Request> downloads(const std::string& file) const;

  /// The name of the blob for one of `files`. Weights are LFS files.
  std::string hash(const std::string& file) const;

  std::string revision = "main";  ///< What leads to `commit`, as a URL spells it.
  std::string commit = std::string(40, 'a');
  std::map<std::string, std::string> files;
  /// Content that is sent in place of what is listed.
  std::map<std::string, std::string> substitutes;
  /// The status of the next `refusals` requests.
  int refusal_status = 0;
  int refusals = 0;
  std::map<std::string, std::string> refusal_headers;
  /// If not 0, the connection drops after this many bytes of each download.
  size_t bytes_per_connection = 0;
  /// The next download sends nothing for as long as this is the latest request.
  bool stall_once = false;
  bool ignore_ranges = false;
  /// If set, downloads are redirected to this server.
  std::string storage_url;

 private:
  struct Server;
  std::unique_ptr<Server> server_;
};

}  // namespace bitlens::testing
