#include "base/os/room.h"

#include "base/error.h"
#include "base/os/system.h"

namespace bitlens {

void check_room_for_activations(uint64_t bytes) {
  constexpr uint64_t kWorthAsking = 64'000'000;  // The answer takes reading some files.
  if (bytes < kWorthAsking) return;
  const uint64_t room = memory_with_swap();
  if (bytes <= room) return;
  fail(
      "out of memory: the activations take {} MB, and the machine has {} MB; run fewer tokens at "
      "once",
      bytes / 1'000'000, room / 1'000'000);
}

}  // namespace bitlens
