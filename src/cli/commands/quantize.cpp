#include "bitlens/quantize.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text/json.h"
#include "cli/commands/commands.h"
#include "cli/models.h"
#include "cli/terminal/console.h"
#include "cli/terminal/input.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/progress_bar.h"

namespace bitlens::cli {
namespace {

/// An object of names and encodings, alone or as the "overrides" of what compare prints.
std::string read_overrides(const std::string& path) {
  const std::string content = read_text_file(path);
  return with_context(path, [&] {
    OrderedJson overrides = parse_ordered_json(content);
    if (overrides.contains("overrides")) overrides = OrderedJson(overrides["overrides"]);
    if (!overrides.is_object())
      fail("expected an object of names and encodings, found {}", overrides.type_name());
    std::string text;
    for (const auto& [name, value] : overrides.items())
      text +=
          fmt::format(",{}={}", name, value.is_string() ? value.get<std::string>() : value.dump());
    return text;
  });
}

}  // namespace

void execute(const QuantizeCommand& command) {
  std::string recipe = command.recipe;
  if (command.overrides_file) recipe += read_overrides(*command.overrides_file);
  for (const std::string& override : command.overrides) recipe += "," + override;
  check_recipe(recipe);
  const std::filesystem::path model = fetch_model(command.model);

  const InterruptGuard on_interrupt(SIGINT);
  const InterruptGuard on_termination(SIGTERM);
  ProgressBar bar;
  const auto show = [&](int64_t done, int64_t total, std::string_view tensor) {
    if (is_interrupted()) fail("interrupted; {} was not written", command.output);
    bar.update(static_cast<double>(done), static_cast<double>(total), tensor);
  };
  const QuantizeResult result = quantize_checkpoint(
      model, recipe, command.output,
      {.overwrite = command.force, .threads = command.threads, .on_progress = show});
  print_note(fmt::format(
      "wrote {}: {}, {}, {:.2f} bits a weight", command.output, result.format,
      format_bytes(result.tensor_bytes),
      8 * static_cast<double>(result.tensor_bytes) / static_cast<double>(result.weights)));
  if (!result.mmproj.empty())
    print_note("of that, the vision tower is in " + result.mmproj.string());
}

}  // namespace bitlens::cli
