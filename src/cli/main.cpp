#include <csignal>
#include <new>

#include "bitlens/log.h"
#include "cli/commands/commands.h"
#include "cli/options.h"
#include "cli/terminal/console.h"

namespace bitlens::cli {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

void dispatch(const Arguments& arguments) {
  set_log_handler([verbose = arguments.verbose](LogLevel level, std::string_view message) {
    if (level == LogLevel::warning) print_note("warning: " + std::string(message));
    if (level == LogLevel::info && verbose) print_note(message);
  });
  std::visit(
      []<class Command>(const Command& command) {
        if constexpr (std::is_same_v<Command, PrintCommand>) {
          print_result(command.text);
        } else {
          execute(command);
        }
      },
      arguments.command);
}

int run_program(int count, const char* const* words) {
  try {
    dispatch(parse_arguments(count, words));
    return 0;
  } catch (const OutputClosed&) {
    print_note("stopped: the pipe for the output was closed");
    return 0;
  } catch (const UsageError& error) {
    print_note("error: " + std::string(error.what()) + " (see --help)");
    return kExitUsage;
  } catch (const std::bad_alloc&) {
    print_note("error: out of memory; try a smaller model, context (-c) or --batch-size");
  } catch (const std::exception& error) {
    print_note("error: " + std::string(error.what()));
  }
  return kExitFailure;
}

}  // namespace
}  // namespace bitlens::cli

int main(int argc, char** argv) {
  // A closed pipe or a limit on file size then fails the write, and does not kill the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return bitlens::cli::run_program(argc, argv);
}
