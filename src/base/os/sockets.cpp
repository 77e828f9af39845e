#include "base/os/sockets.h"

#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

#include "base/error.h"

namespace bitlens {
namespace {

Listener describe_listener(int descriptor) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getsockname(descriptor, address, &size) != 0 ||
      getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0)
    fail("cannot tell where the server listens");
  const std::string_view name = host.data();
  return {descriptor, std::stoi(port.data()), name.starts_with("127.") || name == "::1"};
}

}  // namespace

Listener listen_on(const std::string& host, int port) {
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  std::string problem = "there is no such address";
  if (getaddrinfo(host.empty() ? nullptr : host.c_str(), std::to_string(port).c_str(), &hints,
                  &found) != 0)
    found = nullptr;
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    const int descriptor = socket(address->ai_family, SOCK_STREAM, 0);
    const int yes = 1;
    if (descriptor >= 0 &&
        setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
        fcntl(descriptor, F_SETFD, FD_CLOEXEC) == 0 &&
        bind(descriptor, address->ai_addr, address->ai_addrlen) == 0 &&
        listen(descriptor, SOMAXCONN) == 0)
      return describe_listener(descriptor);
    problem = std::generic_category().message(errno);
    if (descriptor >= 0) close(descriptor);
  }
  fail("cannot listen on {} port {}: {}", host, port, problem);
}

bool has_hung_up(int descriptor) {
#ifdef POLLRDHUP
  constexpr short kEndOfInput = POLLRDHUP;
#else
  constexpr short kEndOfInput = POLLHUP;  // macOS reports the end of input as this.
#endif
  pollfd watched{.fd = descriptor, .events = kEndOfInput};
  return poll(&watched, 1, 0) > 0;
}

void hang_up(int descriptor) { shutdown(descriptor, SHUT_RDWR); }

int64_t allow_descriptors(int64_t wanted) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{std::min<rlim_t>(wanted, limit.rlim_max), limit.rlim_max};
  if (raised.rlim_cur > limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, wanted));
}

}  // namespace bitlens
