#include "cli/terminal/interrupt.h"

#include <atomic>
#include <csignal>

namespace bitlens::cli {
namespace {

std::atomic<bool> interrupt_flag = false;

void handle_interrupt(int number) {
  if (!interrupt_flag.exchange(true)) return;
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

InterruptGuard::InterruptGuard(int number)
    : number_(number), previous_handler_(std::signal(number, handle_interrupt)) {}

InterruptGuard::~InterruptGuard() { std::signal(number_, previous_handler_); }

bool is_interrupted() { return interrupt_flag; }

void clear_interrupt() { interrupt_flag = false; }

}  // namespace bitlens::cli
