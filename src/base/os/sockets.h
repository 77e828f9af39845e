#pragma once

#include <cstdint>
#include <string>

namespace bitlens {

struct Listener {
  int descriptor = -1;
  int port = 0;
  bool is_loopback = false;
};

/// Opens a listening socket. A `port` of 0 takes any that is free.
Listener listen_on(const std::string& host, int port);

/// Whether the other end has closed a connection, even if its last bytes are still unread.
bool has_hung_up(int descriptor);

/// Ends a connection, but leaves its descriptor for its owner to close.
void hang_up(int descriptor);

/// Raises this process's limit on open files towards `wanted`, and returns what it may have.
int64_t allow_descriptors(int64_t wanted);

}  // namespace bitlens
