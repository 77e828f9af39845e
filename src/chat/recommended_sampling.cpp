#include "base/error.h"
#include "bitlens/inspect.h"
#include "bitlens/sampling.h"
#include "checkpoint/containers/gguf_metadata.h"

namespace bitlens {

SamplingOptions recommended_sampling(const std::filesystem::path& model, SamplingOptions options) {
  const std::filesystem::path located = locate_checkpoint(model);
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(located, ignored);
  const std::filesystem::path path = is_folder ? located / "generation_config.json" : located;
  const JsonField file = is_folder ? read_optional_json_file(path) : read_gguf_metadata(path);
  const auto field = [&](std::string_view name, std::string_view in_gguf) {
    return is_folder ? file[name] : file[fmt::format("general.sampling.{}", in_gguf)];
  };
  with_context(path.string(), [&] {
    options.temperature = field("temperature", "temp").number(0, 100, options.temperature);
    options.top_k =
        std::max<int64_t>(field("top_k", "top_k").integer(-1, INT32_MAX, options.top_k), 0);
    options.top_p = field("top_p", "top_p").number(0, 1, options.top_p);
    options.min_p = field("min_p", "min_p").number(0, 1, options.min_p);
    options.repetition_penalty =
        field("repetition_penalty", "penalty_repeat").number(0.01, 100, options.repetition_penalty);
    if (!file["do_sample"].boolean_or(true)) options.temperature = 0;
  });
  return options;
}

}  // namespace bitlens
