#include "bitlens/perplexity.h"

#include <fmt/format.h>

#include "cli/commands/commands.h"
#include "cli/models.h"
#include "cli/reports/json_output.h"
#include "cli/terminal/console.h"
#include "cli/terminal/input.h"
#include "cli/terminal/progress_bar.h"

namespace bitlens::cli {

void execute(const PerplexityCommand& command) {
  const std::string text = read_text_file(command.file);
  const Model model = load_model(command.model, command.load);

  ProgressBar bar;
  const auto show = [&](int64_t done, int64_t total) {
    bar.update(static_cast<double>(done), static_cast<double>(total),
               fmt::format("of {} tokens", total));
  };
  const Perplexity result =
      perplexity(model, text, {.window = command.window, .on_progress = show});
  if (command.json) {
    print_json({{"perplexity", result.value},
                {"standard_error", result.standard_error},
                {"scored_tokens", result.scored_tokens},
                {"windows", result.windows}});
  } else {
    print_result(
        fmt::format("perplexity {:.4f} +/- {:.4f}\n", result.value, result.standard_error));
    print_note(fmt::format("tokens scored: {}, windows: {}", result.scored_tokens, result.windows));
  }
}

}  // namespace bitlens::cli
