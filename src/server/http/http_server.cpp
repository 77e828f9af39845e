// The only file that includes cpp-httplib.

#include "server/http/http_server.h"

#include <httplib.h>
#include <strings.h>

#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "server/http/sockets.h"
#include "server/openai/api.h"
#include "server/openai/api_error.h"

namespace bitlens::server {
namespace {

constexpr const char* kJson = "application/json";
/// Beyond one for each place in the scheduler: for refusals, /health and idle connections.
constexpr int64_t kSpareThreads = 64;
constexpr int kPatienceSeconds = 30;

/// Takes as long wherever the first difference is.
bool is_same_secret(std::string_view given, std::string_view secret) {
  unsigned differences = given.size() == secret.size() ? 0 : 1;
  for (size_t i = 0; i < given.size(); ++i) differences |= given[i] ^ secret[i % secret.size()];
  return differences == 0;
}

/// Empty if there is none. HTTP lets the name of a scheme have any case.
std::string bearer_token(const httplib::Request& request) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string header = request.get_header_value("Authorization");
  const bool is_bearer = strncasecmp(header.c_str(), kScheme.data(), kScheme.size()) == 0;
  return is_bearer ? header.substr(kScheme.size()) : "";
}

void write_error(const ApiError& error, httplib::Response& response) {
  response.status = error.status;
  if (error.status == 401) response.set_header("WWW-Authenticate", "Bearer");
  if (error.status == 429) response.set_header("Retry-After", "1");
  if (error.status == 500) log(LogLevel::warning, "a request failed: {}", error.what());
  response.set_content(error.to_json(), kJson);
}

ApiError as_api_error(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ApiError& error) {
    return error;
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

ApiError no_such_route(const httplib::Request& request) {
  return {404, fmt::format("there is no {} {}", request.method, request.path), "", "unknown_url"};
}

}  // namespace

class HttpServer::State {
 public:
  State(ServedModel served, HttpOptions options, const SchedulerOptions& scheduling)
      : options_(std::move(options)),
        threads_(scheduling.parallel + scheduling.queue + kSpareThreads),
        api_(std::move(served), scheduling) {
    http_.new_task_queue = [this] { return new httplib::ThreadPool(threads_); };
    http_.set_payload_max_length(options_.body_bytes);
    http_.set_keep_alive_max_count(SIZE_MAX);
    http_.set_write_timeout(kPatienceSeconds);
    http_.set_tcp_nodelay(true);
    add_routes();
    add_fallbacks();
    bind();
    listener_ = std::thread([this] { http_.listen_after_bind(); });
    while (!http_.is_running()) std::this_thread::yield();
  }

  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    {
      std::unique_lock lock(mutex_);
      is_draining_ = true;
      has_finished_one_.wait(lock, [&] { return in_flight_ == 0; });
    }
    http_.stop();
    // Idle connections would hold their threads until they time out.
    for (const Connection& connection : connections_to(port()))
      shutdown(connection.descriptor, SHUT_RD);
    listener_.join();
  }

  int port() const { return options_.port; }

 private:
  /// While one exists, the server does not stop.
  using Ticket = std::shared_ptr<void>;

  void bind() {
    int listening = -1;
    // The library's SO_REUSEPORT would let two servers share a port in silence.
    http_.set_socket_options([&listening](int descriptor) {
      const int yes = 1;
      setsockopt(listening = descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    errno = 0;
    const int asked = options_.port;
    if (asked == 0) options_.port = http_.bind_to_any_port(options_.host);
    if (asked == 0 ? options_.port < 0 : !http_.bind_to_port(options_.host, asked)) {
      fail("cannot listen on {} port {}: {}", options_.host, asked,
           listening >= 0 ? std::generic_category().message(errno) : "there is no such address");
    }
    listen(listening, SOMAXCONN);  // The library's backlog of 5 drops a crowd's connections.
  }

  void add_routes() {
    http_.Get("/health", [this](const httplib::Request& /*request*/, httplib::Response& response) {
      const Ticket ticket = take_ticket();
      response.set_content(R"({"status":"ok"})", kJson);
    });
    add_page("/metrics", "text/plain; version=0.0.4", [this](const httplib::Request& /*request*/) {
      return api_.metrics().report(api_.scheduler());
    });
    add_page("/v1/models", kJson,
             [this](const httplib::Request& /*request*/) { return api_.list_models(); });
    add_page("/v1/models/(.+)", kJson, [this](const httplib::Request& request) {
      return api_.describe_model(request.matches[1]);
    });
    // Every body comes this way, as the library's own limit misses chunked and compressed ones.
    http_.Post(".*", [this](const httplib::Request& request, httplib::Response& response,
                            const httplib::ContentReader& reader) {
      const std::string body = read_body(request, response, reader);
      check_key(request);
      const bool is_chat = request.path == "/v1/chat/completions";
      if (!is_chat && request.path != "/v1/completions") throw no_such_route(request);
      const Ticket ticket = take_ticket();
      reply(api_.complete(body, is_chat), ticket, request, response);
    });
  }

  void add_page(const char* path, const char* type,
                const std::function<std::string(const httplib::Request&)>& write) {
    http_.Get(path, [=, this](const httplib::Request& request, httplib::Response& response) {
      check_key(request);
      response.set_content(write(request), type);
    });
  }

  void add_fallbacks() {
    using Handled = httplib::Server::HandlerResponse;
    http_.set_pre_routing_handler([](const httplib::Request& request, httplib::Response& response) {
      if (request.method == "GET" || request.method == "HEAD" || request.method == "POST")
        return Handled::Unhandled;
      response.set_header("Connection", "close");
      write_error({405, "expected GET or POST, found " + request.method}, response);
      return Handled::Handled;
    });
    http_.set_exception_handler(
        [](const httplib::Request& /*request*/, httplib::Response& response,
           const std::exception_ptr& thrown) { write_error(as_api_error(thrown), response); });
    http_.set_error_handler([](const httplib::Request& request, httplib::Response& response) {
      if (!response.body.empty()) return;
      const bool is_lost = response.status == 404;
      write_error(
          is_lost ? no_such_route(request) : ApiError(response.status, "this is not valid HTTP"),
          response);
    });
    http_.set_post_routing_handler(
        [this](const httplib::Request& request, httplib::Response& response) {
          api_.metrics().count_response(response.status);
          // A connection holds its thread even while idle, so a crowd is asked to let go.
          if (std::ssize(connections_to(port())) > threads_ - kSpareThreads / 2)
            response.set_header("Connection", "close");
          log(LogLevel::info, "{} {} {}", request.method, request.path, response.status);
        });
  }

  void check_key(const httplib::Request& request) const {
    if (options_.api_key.empty()) return;
    if (!is_same_secret(bearer_token(request), options_.api_key))
      throw ApiError(401, "expected the API key, as \"Authorization: Bearer KEY\"", "",
                     "invalid_api_key");
  }

  std::string read_body(const httplib::Request& request, httplib::Response& response,
                        const httplib::ContentReader& reader) const {
    // Reading on past the limit lets a client finish sending, and so hear the refusal.
    constexpr uint64_t kOverrun = 64'000'000;
    std::string body;
    uint64_t size = 0;
    const auto receive = [&](const char* data, size_t count) {
      size += count;
      if (size <= options_.body_bytes) body.append(data, count);
      return size <= options_.body_bytes + kOverrun;
    };
    const auto skip_heading = [](const auto& /*part*/) { return true; };
    const bool is_whole =
        request.is_multipart_form_data() ? reader(skip_heading, receive) : reader(receive);
    if (!is_whole) response.set_header("Connection", "close");
    if (size > options_.body_bytes || response.status == 413) {
      throw ApiError(413, fmt::format("the body is longer than {} bytes", options_.body_bytes), "",
                     "request_too_large");
    }
    if (!is_whole) throw ApiError(400, "the body cannot be read to its end");
    return body;
  }

  Ticket take_ticket() {
    const std::lock_guard lock(mutex_);
    if (is_draining_) throw ApiError(503, "the server is shutting down");
    ++in_flight_;
    return {nullptr, [this](void* /*nothing*/) {
              const std::lock_guard finishing(mutex_);
              --in_flight_;
              has_finished_one_.notify_all();
            }};
  }

  Connection connection_of(const httplib::Request& request) const {
    for (const Connection& connection : connections_to(port())) {
      if (connection.remote_port == request.remote_port &&
          connection.remote_host == request.remote_addr)
        return connection;
    }
    return {};
  }

  /// The response holds the ticket until its last byte is written.
  void reply(const std::shared_ptr<Completion>& completion, const Ticket& ticket,
             const httplib::Request& request, httplib::Response& response) const {
    const auto is_abandoned = [connection = connection_of(request)] {
      return connection.is_abandoned();
    };
    response.status = 200;
    if (completion->streams()) {
      response.set_header("Cache-Control", "no-cache");
      response.set_chunked_content_provider(
          "text/event-stream",
          [completion, ticket, is_abandoned](size_t /*offset*/, httplib::DataSink& sink) {
            return stream(*completion, sink, is_abandoned);
          });
      return;
    }
    std::string body;
    const auto keep = [&](std::string_view text) { return !body.append(text).empty(); };
    if (!completion->deliver(keep, is_abandoned)) throw ApiError(499, "the client has left");
    const size_t size = body.size();
    response.set_content_provider(
        size, kJson,
        [ticket, whole = std::move(body)](size_t offset, size_t count, httplib::DataSink& sink) {
          const std::string_view part =
              std::string_view(whole).substr(std::min(offset, whole.size()), count);
          return !part.empty() && sink.write(part.data(), part.size());
        });
  }

  static bool stream(Completion& completion, httplib::DataSink& sink,
                     const std::function<bool()>& is_abandoned) {
    const auto send = [&](std::string_view text) { return sink.write(text.data(), text.size()); };
    try {
      if (!completion.deliver(send, is_abandoned)) return false;
    } catch (const std::exception& error) {
      log(LogLevel::warning, "a request failed: {}", error.what());
      send(event(as_api_error(std::current_exception()).to_json()));
    }
    sink.done();
    return true;
  }

  HttpOptions options_;
  int64_t threads_;
  Api api_;
  httplib::Server http_;
  std::thread listener_;

  std::mutex mutex_;  ///< Guards the rest.
  std::condition_variable has_finished_one_;
  int64_t in_flight_ = 0;
  bool is_draining_ = false;
};

HttpServer::HttpServer(ServedModel served, const HttpOptions& http,
                       const SchedulerOptions& scheduling)
    : state_(std::make_unique<State>(std::move(served), http, scheduling)) {}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return state_->port(); }

}  // namespace bitlens::server
