#include "server/http/sockets.h"

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <optional>

namespace bitlens::server {
namespace {

struct Endpoint {
  std::string host;
  int port;
};

std::optional<Endpoint> end_of(int descriptor, decltype(getsockname)& get_name) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (get_name(descriptor, address, &size) != 0 ||
      (address->sa_family != AF_INET && address->sa_family != AF_INET6) ||
      getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0)
    return std::nullopt;
  return Endpoint{host.data(), std::stoi(port.data())};
}

}  // namespace

bool Connection::is_abandoned() const {
  if (descriptor < 0) return false;
  char byte = 0;
  const ssize_t count = recv(descriptor, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
  return count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
}

std::vector<Connection> connections_to(int port) {
  std::vector<Connection> found;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/fd", ignored)) {
    const int descriptor = std::stoi(entry.path().filename());
    const std::optional<Endpoint> local = end_of(descriptor, getsockname);
    if (!local || local->port != port) continue;
    if (const std::optional<Endpoint> remote = end_of(descriptor, getpeername))
      found.push_back({descriptor, remote->host, remote->port});
  }
  return found;
}

}  // namespace bitlens::server
