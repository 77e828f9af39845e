#include "server/openai/api.h"

#include <ctime>
#include <nlohmann/json.hpp>

#include "grammar/automaton.h"
#include "server/openai/api_error.h"

namespace bitlens::server {

Completion::Completion(Response response, Scheduler& scheduler, Metrics& metrics)
    : response_(std::move(response)),
      replies_(scheduler.submit(response_.take_requests())),
      metrics_(metrics) {}

double Completion::age() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

bool Completion::deliver(const std::function<bool(std::string_view)>& send,
                         const std::function<bool()>& is_abandoned) {
  constexpr std::chrono::milliseconds kPatience(20);
  for (bool is_first = true; !replies_.is_done();) {
    if (is_abandoned()) return false;
    std::optional<Update> update;
    try {
      update = replies_.next(kPatience);
    } catch (const grammar::TooAmbiguous& error) {
      throw ApiError(400, error.what());
    }
    if (!update) continue;
    if (std::exchange(is_first, false)) metrics_.time_first_token(age());
    const std::string text = response_.add(*update);
    if (!text.empty() && !send(text)) return false;
  }
  metrics_.time_completion(age());
  return send(response_.finish());
}

Api::Api(ServedModel served, const SchedulerOptions& options)
    : served_(std::move(served)),
      created_(std::time(nullptr)),
      scheduler_(served_.model, options) {}

std::unique_ptr<Completion> Api::complete(std::string_view body, bool is_chat) {
  try {
    Parameters parameters(Parameter::parse(body));
    Exchange exchange =
        (is_chat ? read_chat : read_completion)(served_, scheduler_.context(), parameters);
    refuse_unread(parameters);
    return std::make_unique<Completion>(Response(std::move(exchange), served_.name), scheduler_,
                                        metrics_);
  } catch (const ApiError&) {
    throw;
  } catch (const JsonError& error) {
    throw ApiError(400, std::string(error.path.empty() ? "the body: " : "") + error.what(),
                   error.path);
  } catch (const QueueFull& error) {
    throw ApiError(429, error.what(), "", "rate_limit_exceeded");
  } catch (const Error& error) {
    throw ApiError(400, error.what());
  }
}

OrderedJson Api::model_object(const std::string& name) const {
  OrderedJson vectors = OrderedJson::array();
  for (const auto& entry : served_.steering) vectors.push_back(entry.first);
  return {{"id", name},
          {"object", "model"},
          {"created", created_},
          {"owned_by", "bitlens"},
          {"max_model_len", scheduler_.context()},
          {"steering", vectors}};
}

std::string Api::list_models() const {
  OrderedJson models = OrderedJson::array({model_object(served_.name)});
  for (const auto& entry : served_.adapters) models.push_back(model_object(entry.first));
  return dump_json({{"object", "list"}, {"data", models}});
}

std::string Api::describe_model(const std::string& name) const {
  if (name != served_.name && !served_.adapters.contains(name)) {
    const char* start = served_.adapters.empty() ? "the only model here is "
                                                 : "the only model here, adapters aside, is ";
    throw ApiError(404, start + served_.name, "model", "model_not_found");
  }
  return dump_json(model_object(name));
}

}  // namespace bitlens::server
