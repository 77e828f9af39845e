#include <fmt/format.h>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/models.h"
#include "cli/output_file.h"
#include "cli/reports/compare_report.h"
#include "cli/reports/json_output.h"
#include "cli/terminal/console.h"
#include "cli/terminal/input.h"
#include "cli/terminal/progress_bar.h"

namespace bitlens::cli {
namespace {

JsonOutput comparison_json(const Comparison& found) {
  JsonOutput json = {
      {"scored_tokens", found.reference.scored_tokens},
      {"kl_divergence", found.divergence},
      {"kl_standard_error", found.divergence_standard_error},
      {"kl_99th_percentile", found.divergence_99th_percentile},
      {"top1_agreement", found.top_agreement},
      {"perplexity", {{"reference", found.reference.value}, {"other", found.other.value}}},
      {"sample_tokens", found.sample_tokens}};
  for (const char* list : {"layers", "projections", "heads", "places", "tensors"})
    json[list] = JsonOutput::array();
  for (const auto& [layer, own, accumulated] : found.layers)
    json["layers"].push_back(
        {{"layer", layer}, {"error", own}, {"accumulated_error", accumulated}});
  for (const auto& [name, layer, role, error] : found.projections)
    json["projections"].push_back(
        {{"name", name}, {"layer", layer ? JsonOutput(*layer) : nullptr}, {"error", error}});
  for (const auto& [layer, head, q, k, v, z] : found.heads)
    json["heads"].push_back(
        {{"layer", layer}, {"head", head}, {"error", z}, {"q", q}, {"k", k}, {"v", v}});
  for (size_t index = 0; index < found.places.size(); ++index) {
    const auto& [context, reference, other, divergence] = found.places[index];
    const Comparison::Odds& odds = found.odds[index];
    json["places"].push_back(
        {{"after", context},
         {"reference", reference},
         {"other", other},
         {"reference_probabilities", {odds.reference_for_own, odds.reference_for_other}},
         {"other_probabilities", {odds.other_for_reference, odds.other_for_own}},
         {"kl_divergence", divergence}});
  }
  for (const auto& [name, encoding, bytes, divergence] : found.tensors)
    json["tensors"].push_back(
        {{"name", name}, {"encoding", encoding}, {"bytes", bytes}, {"kl_divergence", divergence}});
  json["reference_bytes"] = found.reference_bytes;
  json["other_bytes"] = found.other_bytes;
  json["budget_bytes"] = found.budget;
  json["overrides"] = JsonOutput::object();
  for (const Comparison::Override& override : found.overrides)
    json["overrides"][override.name] = override.encoding;
  return json;
}

void print_report_table(ReportTable table) {
  if (!table.columns.empty()) table.rows.insert(table.rows.begin(), table.columns);
  std::vector<size_t> widths(table.rows[0].size());
  for (const std::vector<std::string>& row : table.rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text = table.title + "\n";
  for (const std::vector<std::string>& row : table.rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      text += column < table.text_columns ? fmt::format("  {:<{}}", row[column], widths[column])
                                          : fmt::format("  {:>{}}", row[column], widths[column]);
    }
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  }
  print_result(text + "\n");
}

/// A slip of the hand must not put the page in place of a text or a model.
const std::string& checked_page_path(const std::string& path) {
  std::error_code ignored;
  const std::filesystem::path extension = std::filesystem::path(path).extension();
  if (std::filesystem::is_regular_file(path, ignored) &&
      std::filesystem::file_size(path, ignored) > 0 && extension != ".html" && extension != ".htm")
    fail("--html: {} exists, and is not a page", path);
  return path;
}

std::string describe_side(const std::string& name, const LoadOptions& load) {
  std::string text = name;
  if (!load.quantize.empty()) text += " --quantize " + load.quantize;
  if (load.dtype) text += fmt::format(" --dtype {}", to_string(*load.dtype));
  return load.math == Math::exact ? text + " --math exact" : text;
}

}  // namespace

void execute(const CompareCommand& command) {
  const std::string text = read_text_file(command.file);
  std::optional<OutputFile> page;
  if (command.html) page.emplace(checked_page_path(*command.html));
  ComparedModel reference{fetch_model(command.model), command.load};
  ComparedModel other{fetch_model(command.other), command.load};
  reference.options.quantize.clear();
  other.options.dtype = command.other_dtype.value_or(command.load.dtype);
  other.options.math = command.other_math.value_or(command.load.math);

  ProgressBar bar;
  CompareOptions options = command.options;
  options.probes_tensors = !command.skips_tensors;
  options.on_progress = [&](std::string_view stage, int64_t done, int64_t total) {
    bar.update(static_cast<double>(done), static_cast<double>(total),
               fmt::format("of {} {}", total, stage));
  };
  const Comparison found = compare(reference, other, text, options);
  if (page) {
    page->write(comparison_page(found, describe_side(command.model, reference.options),
                                describe_side(command.other, other.options), command.top));
    page->commit();
  }
  if (command.json) return print_json(comparison_json(found));
  for (const ReportTable& table : tabulate(found, command.top)) print_report_table(table);
  if (!found.overrides.empty())
    print_result("For bitlens quantize\n  --override " + spell_overrides(found) + "\n");
}

}  // namespace bitlens::cli
