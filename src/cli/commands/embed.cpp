#include "bitlens/embed.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "bitlens/text.h"
#include "cli/commands/commands.h"
#include "cli/models.h"
#include "cli/output_file.h"
#include "cli/reports/npy.h"
#include "cli/terminal/console.h"
#include "cli/terminal/interrupt.h"

namespace bitlens::cli {
namespace {

std::vector<std::string> read_lines(const std::string& file) {
  std::vector<std::string> texts;
  TextLines lines(file);
  while (std::optional<std::string> line = lines.next()) texts.push_back(std::move(*line));
  if (texts.empty()) fail("{}: expected a text on each line, found none", file);
  return texts;
}

void print_rows(const Array& rows) {
  const int64_t width = rows.shape[1];
  for (int64_t row = 0; row < rows.shape[0]; ++row) {
    print_result(fmt::format("{}[{}]{}\n", row == 0 ? "[" : " ",
                             fmt::join(rows.values.subspan(row * width, width), ", "),
                             row + 1 < rows.shape[0] ? "," : "]"));
  }
}

}  // namespace

void execute(const EmbedCommand& command) {
  if (command.texts.empty() && !command.file) throw UsageError("embed needs TEXT or --file");
  if (command.output == "") throw UsageError("--output: expected a file name");
  const std::vector<std::string> texts = command.file ? read_lines(*command.file) : command.texts;
  Embedder embedder = Embedder::load(fetch_model(command.model), command.load);

  const InterruptGuard guard;  // So that Ctrl-C removes the unfinished file.
  embedder.set_interrupt_check([] {
    if (is_interrupted()) fail("interrupted");
  });
  std::optional<OutputFile> output;
  if (command.output) output.emplace(*command.output);
  const Array rows =
      command.query ? embedder.score(*command.query, texts) : embedder.embed(texts, command.prompt);
  if (!output) return print_rows(rows);
  output->write(npy_header(rows.shape[0], rows.shape[1]));
  output->write({reinterpret_cast<const char*>(rows.values.data()), rows.values.size_bytes()});
  output->commit();
}

}  // namespace bitlens::cli
