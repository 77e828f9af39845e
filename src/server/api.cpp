#include "server/api.h"

#include <ctime>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text/printable.h"
#include "server/requests/internals.h"
#include "server/routes.h"

namespace bitlens::server {
namespace {

/// Every route answers with and without "/v1".
std::string_view route_of(std::string_view path) {
  return path.substr(path.starts_with("/v1/") ? 3 : 0);
}

ApiError no_such_route(std::string_view method, std::string_view path) {
  return {404, fmt::format("there is no {} {}", method, path), "", "unknown_url"};
}

const std::map<std::string_view, Exchange (*)(Reading&)> kGeneratingRoutes = {
    {"/completions", read_completion},
    {"/chat/completions", read_chat_completion},
    {"/responses", read_response},
    {"/messages", read_anthropic_message}};

const std::map<std::string_view, OrderedJson (*)(Reading&)> kCountingRoutes = {
    {"/responses/input_tokens", count_response_tokens},
    {"/messages/count_tokens", count_anthropic_tokens}};

}  // namespace

Api::Api(ServedModel served, const SchedulerOptions& options)
    : served_(std::move(served)), created_(std::time(nullptr)) {
  if (served_.model) scheduler_.emplace(*served_.model, options);
}

Document Api::describe_error(std::string_view path, const ApiError& error) {
  const bool is_anthropic = route_of(path).starts_with("/messages");
  return {is_anthropic ? error.to_anthropic_json() : error.to_json(), kJsonType, error.status};
}

OrderedJson Api::model_object(const std::string& name) const {
  OrderedJson vectors = OrderedJson::array();
  for (const auto& entry : served_.steering) vectors.push_back(entry.first);
  const std::optional<Embedder>& encoder = served_.embedder ? served_.embedder : served_.reranker;
  return {{"id", name},
          {"object", "model"},
          {"created", created_},
          {"owned_by", "bitlens"},
          {"max_model_len",
           scheduler_ ? scheduler_->context() : encoder.value().settings().most_tokens},
          {"steering", vectors}};
}

Document Api::get(std::string_view path) const {
  constexpr std::string_view kOneModel = "/models/";
  const std::string_view route = route_of(path);
  if (route == "/metrics")
    return {metrics_.report(scheduler_ ? &*scheduler_ : nullptr), "text/plain; version=0.0.4"};
  if (route == "/checkpoint") return {dump_json(describe_checkpoint(served_))};
  if (route == "/models") {
    OrderedJson models = OrderedJson::array({model_object(served_.name)});
    for (const auto& entry : served_.adapters) models.push_back(model_object(entry.first));
    return {dump_json({{"object", "list"}, {"data", models}})};
  }
  if (!route.starts_with(kOneModel)) throw no_such_route("GET", path);
  const std::string name(route.substr(kOneModel.size()));
  if (name != served_.name && !served_.adapters.contains(name)) {
    const char* start = served_.adapters.empty() ? "the only model here is "
                                                 : "the only model here, adapters aside, is ";
    throw ApiError(404, start + served_.name, "model", "model_not_found");
  }
  return {dump_json(model_object(name))};
}

const Embedder& Api::embedder() {
  if (served_.embedder) return *served_.embedder;
  if (!served_.model) fail("a cross-encoder makes no embeddings; use /v1/rerank");
  return decoder_as_embedder_ ? *decoder_as_embedder_
                              : decoder_as_embedder_.emplace(*served_.model);
}

std::optional<Document> Api::post(std::string_view path, std::string_view body, Client& client) {
  constexpr size_t kLargeBody = 256'000;
  const std::string_view route = route_of(path);
  const auto has_left = [&] { return client.has_left(); };
  Exchange exchange;
  try {
    if (route == "/embeddings" || route == "/rerank" || route == "/reranking") {
      const std::lock_guard lock(embedding_mutex_);
      const Parameter root = Parameter::parse(body);
      if (route == "/embeddings")
        return Document{dump_json(embed_texts(embedder(), served_.name, root, has_left))};
      if (!served_.reranker)
        fail("reranking needs a cross-encoder; serve one, as MODEL or with --rerank-model");
      return Document{dump_json(rerank_texts(*served_.reranker, served_.name, root, has_left))};
    }
    // JSON and tokens take many times the memory of their text.
    std::unique_lock lock(large_body_mutex_, std::defer_lock);
    if (body.size() > kLargeBody) lock.lock();
    if (route == "/tokenize" || route == "/detokenize") {
      const auto answer = route == "/tokenize" ? tokenize_text : detokenize_ids;
      return Document{dump_json(answer(served_.tokenizer(), Parameter::parse(body)))};
    }
    if (!kGeneratingRoutes.contains(route) && !kCountingRoutes.contains(route))
      throw no_such_route("POST", path);
    Reading reading(served_, scheduler_ ? scheduler_->context() : 0, Parameter::parse(body));
    if (kCountingRoutes.contains(route))
      return Document{dump_json(kCountingRoutes.at(route)(reading))};
    exchange = kGeneratingRoutes.at(route)(reading);
  } catch (...) {
    throw ApiError::current(400);
  }
  return run(std::move(exchange), client);
}

std::optional<Document> Api::run(Exchange exchange, Client& client) {
  constexpr std::chrono::milliseconds kPatience(20);
  const Stopwatch age;
  const Generating& generating = exchange.generating;
  Usage usage;
  for (size_t first = 0; first < exchange.requests.size(); first += generating.choices)
    usage.prompt += std::ssize(exchange.requests[first].prompt);
  Request sequence = generating.internals ? exchange.requests[0] : Request();
  std::optional<Replies> replies;
  try {
    replies.emplace(scheduler_->submit(std::move(exchange.requests)));
  } catch (...) {
    throw ApiError::current(400);
  }

  if (generating.streams) client.stream("");
  try {
    std::vector<bool> has_begun;
    while (!replies->is_done()) {
      if (client.has_left()) throw ApiError(499, "the client has left");
      const std::optional<Update> update = replies->next(kPatience);
      if (!update) continue;
      if (has_begun.empty()) metrics_.time_first_token(age.seconds());
      has_begun.resize(std::max(has_begun.size(), update->request + 1));
      if (!has_begun[update->request] && update->request % generating.choices == 0)
        usage.reused += update->reused_tokens;
      has_begun[update->request] = true;
      if (update->token) ++usage.reply;
      if (update->token && generating.internals &&
          std::ssize(sequence.prompt) < scheduler_->context())
        sequence.prompt.push_back(update->token->token);
      if (const std::string events = exchange.writer->add(*update, usage); !events.empty())
        client.stream(events);
    }
    metrics_.time_completion(age.seconds());
    OrderedJson extras = OrderedJson::object();
    if (generating.internals) {
      sequence.options.is_cancelled = [&] { return client.has_left(); };
      extras["internals"] = describe_internals(*served_.model, sequence,
                                               usage.prompt - std::ssize(generating.reply_start),
                                               *generating.internals);
    }
    std::string last = exchange.writer->finish(usage, extras);
    if (!generating.streams) return Document{std::move(last)};
    client.stream(last);
  } catch (...) {
    const ApiError error = ApiError::current(500);
    if (!generating.streams) throw error;
    if (error.status != 499) log(LogLevel::warning, "a stream failed: {}", one_line(error.what()));
    client.stream(exchange.writer->fail(error));
  }
  return std::nullopt;
}

}  // namespace bitlens::server
