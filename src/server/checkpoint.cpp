// /checkpoint

#include <nlohmann/json.hpp>
#include <numeric>

#include "server/routes.h"

namespace bitlens::server {
namespace {

OrderedJson describe_encodings(std::span<const TensorInfo> tensors) {
  std::map<std::string, std::pair<uint64_t, int64_t>> totals;
  for (const TensorInfo& tensor : tensors) {
    auto& [bytes, weights] = totals[tensor.encoding];
    bytes += tensor.bytes;
    weights +=
        std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies());
  }
  OrderedJson encodings = OrderedJson::object();
  for (const auto& [name, total] : totals)
    encodings[name] = {{"bytes", total.first}, {"weights", total.second}};
  return encodings;
}

}  // namespace

OrderedJson describe_checkpoint(const ServedModel& served) {
  const CheckpointInfo& stored = served.checkpoint;
  const ModelTraits traits = served.model ? served.model->traits() : ModelTraits();
  OrderedJson layers = OrderedJson::array();
  for (size_t index = 0; index < stored.layers.size(); ++index) {
    OrderedJson planes = OrderedJson::array();
    for (const auto& [role, encoding] : stored.layers[index])
      planes.push_back({{"role", role}, {"encoding", encoding}});
    layers.push_back({{"heads", served.model ? traits.layers[index].heads : stored.shape.heads},
                      {"planes", planes}});
  }
  const SamplingOptions& sampling = served.sampling;
  return {{"name", served.name},
          {"format", stored.format},
          {"family", stored.shape.family},
          {"quantized_on_load", served.recipe.empty() ? nullptr : OrderedJson(served.recipe)},
          {"width", stored.shape.width},
          {"encodings", describe_encodings(stored.tensors)},
          {"layers", layers},
          {"can_chat", served.format.has_value()},
          {"can_think", served.format && served.format->syntax().can_think()},
          {"can_see", served.model && served.model->info().can_see},
          {"sampling",
           {{"temperature", sampling.temperature},
            {"top_p", sampling.top_p},
            {"top_k", sampling.top_k},
            {"min_p", sampling.min_p}}}};
}

}  // namespace bitlens::server
