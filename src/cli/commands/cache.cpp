// pull, list and rm

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "bitlens/hub.h"
#include "cli/commands/commands.h"
#include "cli/models.h"
#include "cli/reports/json_output.h"
#include "cli/terminal/console.h"

namespace bitlens::cli {

void execute(const PullCommand& command) {
  print_result(fetch_model(command.model, false, true).string() + "\n");
}

void execute(const ListCommand& command) {
  const std::vector<CachedModel> models = list_cached_models();
  if (command.json) {
    JsonOutput list = JsonOutput::array();
    for (const auto& [name, path, format, bytes] : models)
      list.push_back(
          {{"name", name}, {"path", path.string()}, {"format", format}, {"bytes", bytes}});
    return print_json(list);
  }
  if (models.empty()) return print_note("no model has been downloaded; see `bitlens pull --help`");
  size_t width = 0;
  for (const CachedModel& model : models) width = std::max(width, model.name.size());
  for (const auto& [name, path, format, bytes] : models)
    print_result(fmt::format("{:<{}}  {:>9}  {}\n", name, width, format_bytes(bytes),
                             format.empty() ? "no weights that bitlens reads" : format));
}

void execute(const RemoveCommand& command) {
  for (const std::string& model : command.models)
    print_note(
        fmt::format("removed {}, which frees {}", model, format_bytes(remove_cached_model(model))));
}

}  // namespace bitlens::cli
