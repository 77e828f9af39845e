#include "bitlens/inspect.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/text/printable.h"
#include "cli/commands/commands.h"
#include "cli/models.h"
#include "cli/reports/json_output.h"
#include "cli/terminal/console.h"

namespace bitlens::cli {
namespace {

struct TensorTotals {
  int64_t tensors = 0;
  double weights = 0;
  uint64_t bytes = 0;

  void add(const TensorInfo& tensor) {
    double elements = 1;
    for (const int64_t size : tensor.shape) elements *= static_cast<double>(size);
    ++tensors;
    weights += elements;
    bytes += tensor.bytes;
  }

  double bits_per_weight() const {
    return weights > 0 ? 8 * static_cast<double>(bytes) / weights : 0;
  }
};

/// Such as "0-2,5,7-8".
std::string format_ranges(const std::vector<size_t>& numbers) {
  std::string text;
  for (size_t first = 0; first < numbers.size();) {
    size_t last = first;
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    text += fmt::format("{}{}", first > 0 ? "," : "", numbers[first]);
    if (last > first) text += fmt::format("-{}", numbers[last]);
    first = last + 1;
  }
  return text;
}

/// `items` gathered under their keys, in the order in which keys first appear.
template <class Item>
using Groups = std::vector<std::pair<std::string, std::vector<Item>>>;

template <class Item>
void add_to_group(Groups<Item>& groups, const std::string& key, const Item& item) {
  for (auto& group : groups) {
    if (group.first != key) continue;
    group.second.push_back(item);
    return;
  }
  groups.push_back({key, {item}});
}

std::string describe_planes(const std::vector<PlaneInfo>& planes) {
  Groups<std::string> roles_by_encoding;
  for (const PlaneInfo& plane : planes) add_to_group(roles_by_encoding, plane.encoding, plane.role);
  std::string text;
  for (const auto& [encoding, roles] : roles_by_encoding) {
    text += fmt::format("  {:<18}", encoding);
    for (const std::string& role : roles) text += " " + role;
    text += "\n";
  }
  return text;
}

std::string describe_layers(const CheckpointInfo& info) {
  Groups<size_t> alike;
  for (size_t layer = 0; layer < info.layers.size(); ++layer) {
    add_to_group(alike, describe_planes(info.layers[layer]), layer);
  }
  std::string text;
  for (const auto& [planes, layers] : alike) {
    text +=
        fmt::format("layer{} {}\n{}", layers.size() > 1 ? "s" : "", format_ranges(layers), planes);
  }
  return text;
}

std::string describe_encodings(const CheckpointInfo& info) {
  std::map<std::string, TensorTotals> by_encoding;
  TensorTotals all;
  for (const TensorInfo& tensor : info.tensors) {
    by_encoding[tensor.encoding].add(tensor);
    all.add(tensor);
  }
  const auto row = [](const std::string& name, const TensorTotals& totals) {
    return fmt::format("{:<20} {:>7} {:>12.0f} {:>10} {:>6.2f}\n", name, totals.tensors,
                       totals.weights, format_bytes(totals.bytes), totals.bits_per_weight());
  };
  std::string text = fmt::format("{:<20} {:>7} {:>12} {:>10} {:>6}\n", "encoding", "tensors",
                                 "weights", "size", "bits");
  for (const auto& [encoding, totals] : by_encoding) text += row(encoding, totals);
  return text + row("total", all);
}

std::string describe_sizes(const CheckpointInfo& info) {
  const ModelShape& shape = info.shape;
  return fmt::format("family      {} ({})\n", shape.family, info.format) +
         fmt::format("layers      {}\n", shape.layers) +
         fmt::format("width       {}, MLP {}\n", shape.width, shape.mlp_width) +
         fmt::format("heads       {} of width {}, {} for keys and values\n", shape.heads,
                     shape.head_width, shape.kv_heads) +
         fmt::format("vocabulary  {}\n", shape.vocabulary) +
         fmt::format("context     {}\n", shape.trained_context) +
         fmt::format("dtype       {}\n", to_string(info.dtype));
}

/// For a file that holds no language model.
std::string describe_tensors(const CheckpointInfo& info) {
  std::string text = fmt::format("tensors without a language model ({})\n\n", info.format);
  for (const TensorInfo& tensor : info.tensors) {
    text += fmt::format("{:<8} {:<22} {}\n", tensor.encoding,
                        fmt::format("[{}]", fmt::join(tensor.shape, ", ")), tensor.name);
  }
  return text;
}

JsonOutput checkpoint_json(const CheckpointInfo& info) {
  JsonOutput layers = JsonOutput::array();
  for (const std::vector<PlaneInfo>& planes : info.layers) {
    JsonOutput layer = JsonOutput::object();
    for (const PlaneInfo& plane : planes) {
      // A layer's experts may differ.
      const std::string earlier = layer.value(plane.role, "");
      layer[plane.role] = earlier.empty() ? plane.encoding : earlier + ", " + plane.encoding;
    }
    layers.push_back(layer);
  }
  JsonOutput tensors = JsonOutput::array();
  for (const TensorInfo& tensor : info.tensors) {
    tensors.push_back({{"name", tensor.name},
                       {"shape", tensor.shape},
                       {"encoding", tensor.encoding},
                       {"bytes", tensor.bytes}});
  }
  const ModelShape& shape = info.shape;
  return {{"family", shape.family},
          {"format", info.format},
          {"dtype", to_string(info.dtype)},
          {"width", shape.width},
          {"mlp_width", shape.mlp_width},
          {"heads", shape.heads},
          {"kv_heads", shape.kv_heads},
          {"head_width", shape.head_width},
          {"vocabulary", shape.vocabulary},
          {"trained_context", shape.trained_context},
          {"layers", layers},
          {"tensors", tensors}};
}

}  // namespace

void execute(const InspectCommand& command) {
  const CheckpointInfo info = inspect(fetch_model(command.model));
  if (command.json) {
    print_json(checkpoint_json(info));
  } else if (info.shape.family.empty()) {
    print_result(printable(describe_tensors(info) + "\n" + describe_encodings(info)));
  } else {
    print_result(printable(describe_sizes(info) + "\n" + describe_encodings(info) + "\n" +
                           describe_layers(info)));
  }
}

}  // namespace bitlens::cli
