#include <thread>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/models.h"
#include "cli/terminal/console.h"
#include "cli/terminal/input.h"
#include "cli/terminal/interrupt.h"
#include "server/http/http_server.h"

namespace bitlens::cli {
namespace {

/// Each reply that runs or waits has a thread and a descriptor, of which the HTTP library can watch
/// only 1,024.
constexpr int64_t kMostPlaces = 768;

struct NamedPath {
  /// From `[NAME=]PATH`.
  explicit NamedPath(const std::string& argument) {
    const size_t sign = argument.find('=');
    const bool is_named = sign < argument.find('/');
    path = is_named ? argument.substr(sign + 1) : argument;
    if (is_named) name = argument.substr(0, sign);
  }

  std::optional<std::string> name;
  std::filesystem::path path;
};

std::map<std::string, Steering> load_named_steering(const std::vector<std::string>& arguments) {
  std::map<std::string, Steering> vectors;
  for (const std::string& argument : arguments) {
    const NamedPath given(argument);
    const std::string name = given.name.value_or(given.path.stem().string());
    if (vectors.contains(name)) throw UsageError("--steering: two vectors are named " + name);
    vectors[name] = Steering::load(given.path);
  }
  return vectors;
}

/// Returns the adapters that have names. The one without goes into `load`.
std::map<std::string, std::filesystem::path> sort_adapters(const ServeCommand& command,
                                                           LoadOptions& load) {
  std::map<std::string, std::filesystem::path> named;
  for (const std::string& argument : command.adapters) {
    const NamedPath given(argument);
    if (given.path.empty() || given.name == "")
      throw UsageError("--lora: expected [NAME=]PATH, found \"" + argument + "\"");
    if (!given.name) {
      if (!load.lora.empty()) throw UsageError("--lora: all adapters but one need a NAME=");
      load.lora = given.path;
    } else if (given.name == command.name.value_or(command.model) ||
               !named.emplace(*given.name, given.path).second) {
      throw UsageError("--lora: the name " + *given.name + " is taken");
    }
  }
  return named;
}

std::optional<ChatTemplate> choose_template(const Model& model,
                                            const std::optional<std::string>& file) {
  if (!file) return model.chat_template();
  const Tokenizer& tokenizer = model.tokenizer();
  const auto spell = [&](std::optional<Token> token) {
    return token ? tokenizer.piece(*token) : "";
  };
  const std::string source = read_text_file(*file);
  return with_context(
      *file, [&] { return ChatTemplate(source, spell(tokenizer.bos()), spell(tokenizer.eos())); });
}

std::string choose_key(const ServeCommand& command) {
  const char* from_environment = std::getenv("BITLENS_API_KEY");
  // An unset shell variable must not leave a server open.
  if (command.api_key == "") throw UsageError("--api-key: expected a key, found nothing");
  return command.api_key.value_or(from_environment != nullptr ? from_environment : "");
}

}  // namespace

void execute(const ServeCommand& command) {
  if (command.scheduling.parallel + command.scheduling.queue > kMostPlaces)
    throw UsageError(fmt::format("--parallel and --queue may add up to {}", kMostPlaces));
  const server::HttpOptions http{command.host, static_cast<int>(command.port), choose_key(command),
                                 command.body_bytes};
  std::map<std::string, Steering> steering = load_named_steering(command.steering);
  LoadOptions load = with_draft_head(command.load, command.draft);
  const std::map<std::string, std::filesystem::path> adapters = sort_adapters(command, load);
  const Model model = load_model(command.model, load, true);
  SchedulerOptions scheduling = command.scheduling;
  scheduling.draft = load_draft(model, command.draft);
  server::ServedModel served(model, command.name.value_or(command.model),
                             choose_template(model, command.chat_template), std::move(steering));
  for (const auto& [name, path] : adapters) served.adapters[name] = Adapter::load(model, path);

  const InterruptGuard on_interrupt(SIGINT);
  const InterruptGuard on_termination(SIGTERM);
  const server::HttpServer server(std::move(served), http, scheduling);
  const bool is_local =
      http.host.starts_with("127.") || http.host == "localhost" || http.host == "::1";
  if (!is_local && http.api_key.empty())
    print_note("warning: other machines can use this server, with no key");
  const bool is_ipv6 = http.host.find(':') != std::string::npos;
  print_note(fmt::format("listening on http://{}:{}/v1",
                         is_ipv6 ? "[" + http.host + "]" : http.host, server.port()));
  while (!is_interrupted()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  print_note("finishing the accepted requests; signal again to stop at once");
}

}  // namespace bitlens::cli
