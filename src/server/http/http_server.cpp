// libmicrohttpd's one event loop holds every connection, and answers all but POST itself.

#include "server/http/http_server.h"

#include <microhttpd.h>

#include <charconv>

#include "base/error.h"
#include "base/log.h"
#include "base/os/sockets.h"
#include "server/api.h"
#include "server/http/compression.h"
#include "server/http/deadlines.h"
#include "server/http/gate.h"
#include "server/http/outbox.h"
#include "server/http/request_log.h"
#include "server/http/workers.h"
#include "server/page/page.h"

namespace bitlens::server {
namespace {

/// All that the library may hold for a connection, and so the limit on a request's head.
constexpr size_t kConnectionBytes = 32 << 10;
/// Beyond one for each place in the scheduler: for requests that are being read, or need no place.
constexpr int64_t kSpareWorkers = 64;
/// Beyond the limit: for connections that are on their way out.
constexpr int64_t kSpareConnections = 64;
constexpr int64_t kDescriptorsForFiles = 64;
/// Bodies that are held at once may add up to so many of the longest.
constexpr uint64_t kBodiesAtOnce = 32;
/// A refused body is read on for so long, as a client hears no reply until it has sent it.
constexpr uint64_t kOverrunBytes = 64'000'000;

std::string_view header_of(MHD_Connection* connection, const char* name) {
  const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
  return value != nullptr ? value : "";
}

int descriptor_of(MHD_Connection* connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/// A request, from its head to the end of its reply.
struct Transfer {
  std::string method;
  std::string path;
  std::string body;
  uint64_t received = 0;
  uint64_t held = 0;  ///< Of the bytes for bodies.
  std::optional<ApiError> refusal;
  std::shared_ptr<Outbox> outbox;  ///< Set once a worker has it.
};

}  // namespace

class HttpServer::State {
 public:
  State(ServedModel served, HttpOptions options, const SchedulerOptions& scheduling)
      : options_(std::move(options)),
        api_(std::move(served), scheduling),
        listener_(listen_on(options_.host, options_.port)),
        gate_(options_, listener_.is_loopback),
        deadlines_(std::chrono::seconds(options_.timeout_seconds)),
        workers_(scheduling.parallel + scheduling.queue + kSpareWorkers) {
    constexpr int64_t kSpare = kSpareConnections + kDescriptorsForFiles;
    const int64_t most =
        std::max<int64_t>(allow_descriptors(options_.connections + kSpare) - kSpare, 1);
    if (most < options_.connections)
      log(LogLevel::info, "the limit on open files allows {} connections", most);
    options_.connections = most;
    daemon_ = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME, 0, nullptr, nullptr, on_request,
        this, MHD_OPTION_LISTEN_SOCKET, listener_.descriptor, MHD_OPTION_CONNECTION_LIMIT,
        static_cast<unsigned>(most + kSpareConnections), MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        kConnectionBytes, MHD_OPTION_CONNECTION_TIMEOUT,
        static_cast<unsigned>(options_.timeout_seconds), MHD_OPTION_NOTIFY_CONNECTION,
        on_connection, this, MHD_OPTION_NOTIFY_COMPLETED, on_completed, this, MHD_OPTION_END);
    if (daemon_ == nullptr) fail("cannot start the server's thread");
  }

  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    {
      std::unique_lock lock(mutex_);
      is_draining_ = true;
      has_finished_one_.wait(lock, [&] { return accepted_ == 0; });
    }
    MHD_stop_daemon(daemon_);
  }

  const Listener& listener() const { return listener_; }

 private:
  // The library calls these on its thread.

  static void on_connection(void* self, MHD_Connection* connection, void** /*own*/,
                            MHD_ConnectionNotificationCode event) {
    State& state = *static_cast<State*>(self);
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
      --state.connections_;
      return state.deadlines_.stop(descriptor_of(connection));
    }
    if (++state.connections_ > state.options_.connections) state.deadlines_.hang_up_on_oldest();
    state.deadlines_.start(descriptor_of(connection));
  }

  /// First with the head, then with each piece of the body, and then until there is a reply.
  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* path,
                               const char* method, const char* /*version*/, const char* piece,
                               size_t* size, void** own) {
    State& state = *static_cast<State*>(self);
    try {
      if (*own == nullptr) {
        *own = new Transfer{method, path};
        return state.begin(connection, *static_cast<Transfer*>(*own));
      }
      Transfer& transfer = *static_cast<Transfer*>(*own);
      if (*size > 0) return state.receive(transfer, {piece, std::exchange(*size, 0)});
      return state.answer(connection, transfer);
    } catch (const std::exception&) {
      return MHD_NO;  // Memory has run out, so the connection goes.
    }
  }

  static void on_completed(void* self, MHD_Connection* connection, void** own,
                           MHD_RequestTerminationCode reason) {
    State& state = *static_cast<State*>(self);
    const std::unique_ptr<Transfer> transfer(static_cast<Transfer*>(std::exchange(*own, nullptr)));
    if (reason == MHD_REQUEST_TERMINATED_COMPLETED_OK)
      state.deadlines_.start(descriptor_of(connection));
    if (!transfer) return;
    state.body_bytes_ -= transfer->held;
    if (!transfer->outbox) return;
    transfer->outbox->close();
    const std::lock_guard lock(state.mutex_);
    --state.accepted_;
    state.has_finished_one_.notify_all();
  }

  static ssize_t on_room_to_send(void* outbox, uint64_t /*position*/, char* to, size_t room) {
    const std::optional<size_t> size = static_cast<Outbox*>(outbox)->take_events(to, room);
    return size ? static_cast<ssize_t>(*size) : MHD_CONTENT_READER_END_OF_STREAM;
  }

  static bool needs_no_key(const Transfer& transfer) {
    const bool is_public = is_health(transfer.path) || find_page_file(transfer.path);
    return transfer.method == "OPTIONS" || (transfer.method != "POST" && is_public);
  }

  static bool is_health(std::string_view path) { return path == "/health" || path == "/v1/health"; }

  /// Finds what can be refused before a byte of the body is kept.
  MHD_Result begin(MHD_Connection* connection, Transfer& transfer) {
    deadlines_.start(descriptor_of(connection));
    const std::string_view stated = header_of(connection, "Content-Length");
    uint64_t length = 0;
    std::from_chars(stated.data(), stated.data() + stated.size(), length);
    try {
      gate_.check_origin(header_of(connection, "Origin"));
      const std::string& method = transfer.method;
      if (method != "GET" && method != "HEAD" && method != "POST" && method != "OPTIONS")
        throw ApiError(405, "expected GET or POST, found " + method);
      if (!needs_no_key(transfer))
        gate_.check_key(header_of(connection, "Authorization"), header_of(connection, "x-api-key"));
      if (length > options_.body_bytes) throw body_too_long(options_.body_bytes);
    } catch (const ApiError& error) {
      transfer.refusal = error;
    }
    const bool waits_to_send = !header_of(connection, "Expect").empty();
    if (transfer.refusal && (waits_to_send || length > options_.body_bytes + kOverrunBytes))
      return answer(connection, transfer);
    return MHD_YES;
  }

  /// Counts `bytes` among the bodies that are held, or refuses the request.
  void hold(Transfer& transfer, uint64_t bytes) {
    if ((body_bytes_ + bytes) / kBodiesAtOnce >
        std::max<uint64_t>(options_.body_bytes, 1'000'000)) {
      transfer.refusal =
          ApiError(429, "too many long requests are being received", "", "rate_limit_exceeded");
      return;
    }
    body_bytes_ += bytes;
    transfer.held += bytes;
  }

  MHD_Result receive(Transfer& transfer, std::string_view piece) {
    transfer.received += piece.size();
    if (!transfer.refusal && transfer.received > options_.body_bytes)
      transfer.refusal = body_too_long(options_.body_bytes);
    if (!transfer.refusal) hold(transfer, piece.size());
    if (transfer.refusal) {
      body_bytes_ -= std::exchange(transfer.held, 0);
      std::string().swap(transfer.body);
    } else {
      transfer.body += piece;
    }
    return transfer.received > options_.body_bytes + kOverrunBytes ? MHD_NO : MHD_YES;
  }

  MHD_Result answer(MHD_Connection* connection, Transfer& transfer) {
    deadlines_.stop(descriptor_of(connection));
    std::optional<Document> reply;
    try {
      if (transfer.refusal) throw ApiError(*transfer.refusal);
      if (transfer.method != "POST") {
        reply = answer_at_once(connection, transfer);
      } else if (!transfer.outbox) {
        hand_to_worker(connection, transfer);
      }
    } catch (...) {
      reply = refuse(transfer.method, transfer.path, ApiError::current(500));
    }
    bool is_stream = false;
    if (!reply) reply = transfer.outbox->take_head(is_stream);
    return reply ? send(connection, transfer, *reply, is_stream) : MHD_YES;
  }

  Document answer_at_once(MHD_Connection* connection, const Transfer& transfer) {
    if (transfer.method == "OPTIONS") {
      const std::string_view origin = header_of(connection, "Origin");
      if (origin.empty() || gate_.shares_with(origin)) return {"", kJsonType, 204};
      throw ApiError(403, fmt::format("a page from {0} needs --allow-origin {0}", origin), "",
                     "origin_not_allowed");
    }
    if (std::optional<Document> file = find_page_file(transfer.path)) return *std::move(file);
    if (!is_health(transfer.path)) return api_.get(transfer.path);
    const std::lock_guard lock(mutex_);
    if (is_draining_) throw ApiError(503, "the server is shutting down");
    return {R"({"status":"ok"})"};
  }

  void hand_to_worker(MHD_Connection* connection, Transfer& transfer) {
    const std::string encoding(header_of(connection, "Content-Encoding"));
    if (!encoding.empty() && encoding != "identity") hold(transfer, options_.body_bytes);
    if (transfer.refusal) throw ApiError(*transfer.refusal);
    const std::lock_guard lock(mutex_);
    if (is_draining_) throw ApiError(503, "the server is shutting down");
    const auto outbox = std::make_shared<Outbox>(connection, descriptor_of(connection));
    workers_.start(
        [this, outbox, encoding, path = transfer.path, body = std::move(transfer.body)]() mutable {
          try {
            outbox->finish(api_.post(
                path, decompress(std::move(body), encoding, options_.body_bytes), *outbox));
          } catch (...) {
            outbox->finish(refuse("POST", path, ApiError::current(500)));
          }
        });
    transfer.outbox = outbox;
    ++accepted_;
  }

  Document refuse(std::string_view method, std::string_view path, const ApiError& error) {
    log_.note_refusal(method, path, error.status, error.what());
    return Api::describe_error(path, error);
  }

  MHD_Result send(MHD_Connection* connection, Transfer& transfer, Document& reply, bool is_stream) {
    constexpr size_t kStreamBlock = 16 << 10;
    const std::unique_ptr<MHD_Response, decltype(&MHD_destroy_response)> response(
        is_stream
            ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, kStreamBlock, on_room_to_send,
                                                transfer.outbox.get(), nullptr)
            : MHD_create_response_from_buffer(reply.body.size(), reply.body.data(),
                                              MHD_RESPMEM_MUST_COPY),
        MHD_destroy_response);
    if (!response) return MHD_NO;
    const auto add = [&](const char* name, std::string_view value) {
      MHD_add_response_header(response.get(), name, std::string(value).c_str());
    };
    add("Content-Type", reply.type);
    add("Cache-Control", "no-cache");
    add("X-Content-Type-Options", "nosniff");
    if (transfer.path == "/") add("Content-Security-Policy", kPagePolicy);
    if (reply.status == 401) add("WWW-Authenticate", "Bearer");
    if (reply.status == 429) add("Retry-After", "1");
    if (reply.status == 405 || reply.status == 204) add("Allow", "GET, HEAD, POST, OPTIONS");
    if (const std::string_view origin = header_of(connection, "Origin");
        gate_.shares_with(origin)) {
      add("Access-Control-Allow-Origin", origin);
      add("Vary", "Origin");
      if (transfer.method == "OPTIONS") {
        add("Access-Control-Allow-Methods", "GET, POST");
        add("Access-Control-Allow-Headers",
            header_of(connection, "Access-Control-Request-Headers"));
        add("Access-Control-Allow-Private-Network", "true");
        add("Access-Control-Max-Age", "600");
      }
    }
    api_.metrics().count_response(reply.status);
    if (reply.status < 400) log_.note_answer(transfer.method, transfer.path, reply.status);
    return MHD_queue_response(connection, reply.status, response.get());
  }

  HttpOptions options_;
  Api api_;
  Listener listener_;
  Gate gate_;
  RequestLog log_;
  Deadlines deadlines_;
  MHD_Daemon* daemon_ = nullptr;

  // The event loop's own.
  Workers workers_;
  int64_t connections_ = 0;
  uint64_t body_bytes_ = 0;

  std::mutex mutex_;  ///< Guards the rest.
  std::condition_variable has_finished_one_;
  int64_t accepted_ = 0;  ///< Requests that a worker was given, until their last byte is sent.
  bool is_draining_ = false;
};

HttpServer::HttpServer(ServedModel served, const HttpOptions& http,
                       const SchedulerOptions& scheduling)
    : state_(std::make_unique<State>(std::move(served), http, scheduling)) {}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return state_->listener().port; }
bool HttpServer::is_loopback() const { return state_->listener().is_loopback; }

}  // namespace bitlens::server
