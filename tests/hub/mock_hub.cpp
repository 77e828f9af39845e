#include "hub/mock_hub.h"

#include <fmt/format.h>
#include <httplib.h>
#include <openssl/evp.h>

#include <array>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

namespace bitlens::testing {
namespace {

bool is_lfs_file(const std::string& path) {
  return path.ends_with(".gguf") || path.ends_with(".safetensors");
}

}  // namespace

struct MockHub::Server {
  MockHub* hub = nullptr;
  httplib::Server http;
  std::thread thread;
  int port = 0;
  std::mutex mutex;
  std::condition_variable request_came;
  std::vector<Request> requests;

  void list(const httplib::Request& request, httplib::Response& response) const {
    constexpr int kPageSize = 2;
    const int first = request.has_param("from") ? std::stoi(request.get_param_value("from")) : 0;
    std::string page = R"([{"type": "directory", "path": "onnx", "size": 0})";
    int index = 0;
    for (const auto& [path, content] : hub->files) {
      if (index >= first && index < first + kPageSize) {
        std::string fields =
            fmt::format(R"("oid": "{}", "size": {})", hub->hash(path), content.size());
        if (is_lfs_file(path)) fields = fmt::format(R"("lfs": {{{}}})", fields);
        page += fmt::format(R"(, {{"type": "file", "path": "{}", {}}})", path, fields);
      }
      ++index;
    }
    if (first + kPageSize < index) {
      response.set_header("Link", fmt::format(R"(<{}{}?from={}>; rel="next")", hub->url(),
                                              request.path, first + kPageSize));
    }
    response.set_content(page + "]", "application/json");
  }

  void send(const std::string& file, httplib::Response& response) const {
    const std::string content =
        hub->substitutes.contains(file) ? hub->substitutes.at(file) : hub->files.at(file);
    const size_t limit = hub->bytes_per_connection;
    response.set_content_provider(
        content.size(), "application/octet-stream",
        [content, limit](size_t offset, size_t length, httplib::DataSink& sink) {
          const size_t count = limit == 0 ? length : std::min(length, limit);
          return sink.write(content.data() + offset, count) && count == length;
        });
  }

  void answer(const httplib::Request& request, httplib::Response& response) {
    std::unique_lock lock(mutex);
    requests.push_back({request.path, request.get_header_value("Authorization"),
                        request.get_header_value("Range")});
    request_came.notify_all();
    const std::string downloads = "/owner/name/resolve/" + hub->commit + "/";
    if (hub->refusals > 0) {
      --hub->refusals;
      response.status = hub->refusal_status;
      for (const auto& [name, value] : hub->refusal_headers) response.set_header(name, value);
    } else if (request.target == "/api/models/owner/name/revision/" + hub->revision) {
      response.set_content(fmt::format(R"({{"sha": "{}"}})", hub->commit), "application/json");
    } else if (request.path == "/api/models/owner/name/tree/" + hub->commit) {
      list(request, response);
    } else if (!request.path.starts_with(downloads)) {
      response.status = 404;
    } else if (!hub->storage_url.empty()) {
      response.set_redirect(hub->storage_url + request.path);
    } else if (std::exchange(hub->stall_once, false)) {
      const size_t count = requests.size();
      request_came.wait_for(lock, std::chrono::minutes(1), [&] { return requests.size() > count; });
      response.status = 404;
    } else {
      // httplib applies whatever ranges the request still has once this returns.
      if (hub->ignore_ranges) const_cast<httplib::Request&>(request).ranges.clear();
      send(request.path.substr(downloads.size()), response);
    }
  }
};

MockHub::MockHub() : server_(std::make_unique<Server>()) {
  std::signal(SIGPIPE, SIG_IGN);
  server_->hub = this;
  server_->http.Get(".*", [this](const httplib::Request& request, httplib::Response& response) {
    server_->answer(request, response);
  });
  server_->http.set_tcp_nodelay(true);
  server_->port = server_->http.bind_to_any_port("127.0.0.1");
  if (server_->port < 0) throw std::runtime_error("cannot listen on the loopback interface");
  server_->thread = std::thread([this] { server_->http.listen_after_bind(); });
  while (!server_->http.is_running()) std::this_thread::yield();
}

MockHub::~MockHub() {
  server_->http.stop();
  server_->thread.join();
}

std::string MockHub::url() const { return fmt::format("http://127.0.0.1:{}", server_->port); }

std::vector<MockHub::Request> MockHub::requests() const {
  const std::lock_guard lock(server_->mutex);
  return server_->requests;
}

std::vector<MockHub::Request> MockHub::downloads(const std::string& file) const {
  std::vector<Request> found = requests();
  std::erase_if(found, [&](const Request& request) { return !request.path.ends_with("/" + file); });
  return found;
}

std::string MockHub::hash(const std::string& file) const {
  std::string content = files.at(file);
  if (!is_lfs_file(file)) content = fmt::format("blob {}", content.size()) + '\0' + content;
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_Digest(content.data(), content.size(), digest.data(), &size,
             is_lfs_file(file) ? EVP_sha256() : EVP_sha1(), nullptr);
  std::string digits;
  for (unsigned i = 0; i < size; ++i) digits += fmt::format("{:02x}", digest[i]);
  return digits;
}

}  // namespace bitlens::testing
