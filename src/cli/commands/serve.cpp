#include <thread>

#include "base/error.h"
#include "cli/chat_settings.h"
#include "cli/commands/commands.h"
#include "cli/models.h"
#include "cli/terminal/console.h"
#include "cli/terminal/interrupt.h"
#include "server/http/http_server.h"

namespace bitlens::cli {
namespace {

/// Each request that runs or waits has a thread.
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

std::string choose_key(const ServeCommand& command) {
  // An unset shell variable must not leave a server open.
  if (command.api_key == "") throw UsageError("--api-key: expected a key, found nothing");
  if (command.api_key) return *command.api_key;
  const char* from_environment = std::getenv("BITLENS_API_KEY");
  if (from_environment != nullptr && *from_environment == '\0')
    print_note("warning: BITLENS_API_KEY is set but empty, so the server asks for no key");
  return from_environment != nullptr ? from_environment : "";
}

std::vector<std::string> checked_origins(const std::vector<std::string>& origins) {
  for (const std::string& origin : origins) {
    const size_t scheme = origin.find("://");
    const bool has_path = origin.find('/', scheme + 3) < origin.size() - 1;
    if (origin != "*" && origin != "null" && (scheme == std::string::npos || has_path))
      throw UsageError("--allow-origin: expected * or such as https://example.org, found '" +
                       origin + "'");
  }
  return origins;
}

/// An encoder beside the model shares only its place and its kind of arithmetic.
Embedder load_beside(const std::string& flag, const std::string& name, const LoadOptions& load,
                     bool must_score) {
  return with_context(flag, [&] {
    Embedder encoder = Embedder::load(
        fetch_model(name), {.math = load.math, .device = load.device, .threads = load.threads});
    if ((encoder.settings().labels > 0) != must_score)
      fail("{} is {}a cross-encoder", name, must_score ? "not " : "");
    return encoder;
  });
}

server::ServedModel load_served(const ServeCommand& command) {
  server::ServedModel served{.name = command.name.value_or(command.model),
                             .steering = load_named_steering(command.steering),
                             .template_variables = template_variables(command.chat)};
  LoadOptions load = with_draft_head(command.load, command.draft);
  const std::map<std::string, std::filesystem::path> adapters = sort_adapters(command, load);
  const std::filesystem::path path = fetch_model(command.model, false, load.mmproj.empty());
  served.checkpoint = inspect(path);
  served.recipe = load.quantize;
  if (served.checkpoint.is_encoder) {
    if (!adapters.empty() || !served.steering.empty())
      fail("an encoder takes no named adapter and no steering");
    const Embedder encoder = Embedder::load(path, load);
    (encoder.settings().labels > 0 ? served.reranker : served.embedder) = encoder;
  } else {
    const Model& model = served.model.emplace(load_model(path.string(), load));
    served.format = choose_format(model, command.chat);
    served.sampling = choose_sampling(command.sampling, served.sampling, path);
    for (const auto& entry : served.steering)
      with_context("steering " + entry.first, [&] { entry.second.check(model.info().shape); });
    for (const auto& [name, file] : adapters) served.adapters[name] = Adapter::load(model, file);
  }
  if (command.embedding_model)
    served.embedder = load_beside("--embedding-model", *command.embedding_model, load, false);
  if (command.rerank_model)
    served.reranker = load_beside("--rerank-model", *command.rerank_model, load, true);
  return served;
}

}  // namespace

void execute(const ServeCommand& command) {
  if (command.scheduling.parallel + command.scheduling.queue > kMostPlaces)
    throw UsageError(fmt::format("--parallel and --queue may add up to {}", kMostPlaces));
  check_sampling(command.sampling);
  const server::HttpOptions http{.host = command.host,
                                 .port = static_cast<int>(command.port),
                                 .api_key = choose_key(command),
                                 .body_bytes = command.body_bytes,
                                 .allowed_origins = checked_origins(command.allowed_origins),
                                 .connections = command.connections,
                                 .timeout_seconds = command.timeout_seconds};
  server::ServedModel served = load_served(command);
  SchedulerOptions scheduling = command.scheduling;
  if (served.model) scheduling.draft = load_draft(*served.model, command.draft);
  if (served.format) {
    print_note("tool calls: " + served.format->describe_calls());
    print_note("thoughts: " + served.format->describe_thoughts());
  }

  const InterruptGuard on_interrupt(SIGINT);
  const InterruptGuard on_termination(SIGTERM);
  const server::HttpServer server(std::move(served), http, scheduling);
  if (!server.is_loopback() && http.api_key.empty())
    print_note("warning: other machines can use this server, with no key");
  const bool is_ipv6 = http.host.find(':') != std::string::npos;
  const std::string address =
      fmt::format("http://{}:{}/", is_ipv6 ? "[" + http.host + "]" : http.host, server.port());
  print_note(fmt::format("listening on {0}v1\nchat, and look inside the model, at {0}", address));
  while (!is_interrupted()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  print_note("finishing the accepted requests; signal again to stop at once");
}

}  // namespace bitlens::cli
