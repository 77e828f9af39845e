#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text/printable.h"
#include "cli/reports/compare_report.h"
#include "cli/terminal/console.h"

namespace bitlens::cli {
namespace {

constexpr std::string_view kPageStart = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>bitlens compare</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; padding: 0 1em; max-width: 78em; }
h2 { font-size: 1.1em; margin: 1.6em 0 .4em; }
main { display: flex; flex-wrap: wrap; column-gap: 3.5em; }
section { max-width: 100%; overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
td, th { padding: .1em .6em; text-align: right; white-space: pre; }
th { color: #555; font-weight: 500; }
.words { text-align: left; }
.map { font-size: 12px; }
.map td { padding: .1em .4em; border: 1px solid white; }
.legend { margin-bottom: .6em; }
code { overflow-wrap: anywhere; }
</style>
<h1>What changed between two checkpoints</h1>
)";

std::string escape_html(std::string_view text) {
  std::string safe;
  for (const char byte : printable(text)) {
    const bool is_markup = std::string_view("<>&\"'").find(byte) != std::string_view::npos;
    safe += is_markup ? fmt::format("&#{};", static_cast<int>(byte)) : std::string(1, byte);
  }
  return safe;
}

std::string table_section(const ReportTable& table) {
  std::string html = fmt::format("<section><h2>{}</h2><table>\n", escape_html(table.title));
  const auto add_row = [&](const std::vector<std::string>& cells, std::string_view tag) {
    html += "<tr>";
    for (size_t column = 0; column < cells.size(); ++column) {
      html += fmt::format("<{0}{1}>{2}</{0}>", tag,
                          column < table.text_columns ? " class=\"words\"" : "",
                          escape_html(cells[column]));
    }
    html += "</tr>\n";
  };
  if (!table.columns.empty()) add_row(table.columns, "th");
  for (const std::vector<std::string>& row : table.rows) add_row(row, "td");
  return html + "</table></section>\n";
}

/// Errors by layer and by column, from white for none to dark red for the largest.
class HeatMap {
 public:
  /// Columns are ordered by `rank`, and then by name.
  void set(int64_t layer, int64_t rank, const std::string& column, double error) {
    columns_[{rank, column}][layer] = error;
    layers_ = std::max(layers_, layer + 1);
    largest_ = std::max(largest_, error);
  }

  std::string section(std::string_view title) const {
    if (columns_.empty()) return {};
    std::string html = fmt::format(
        "<section><h2>{}</h2>{}<table class=\"map\">\n<tr><th>layer</th>", title, legend());
    for (const auto& [key, errors] : columns_)
      html += fmt::format("<th>{}</th>", escape_html(key.second));
    for (int64_t layer = 0; layer < layers_; ++layer) {
      html += fmt::format("</tr>\n<tr><th>{}</th>", layer);
      for (const auto& [key, errors] : columns_)
        html += errors.contains(layer) ? cell(errors.at(layer)) : "<td></td>";
    }
    return html + "</tr></table></section>\n";
  }

 private:
  std::string legend() const {
    constexpr int kSteps = 4;
    std::string html = R"(<table class="map legend" aria-label="Legend"><tr><th>scale</th>)";
    for (int step = 0; step <= kSteps; ++step) html += cell(largest_ * step / kSteps);
    return html + "</tr></table>";
  }

  std::string cell(double error) const {
    const double heat = largest_ > 0 ? error / largest_ : 0;
    return fmt::format(
        R"html(<td style="background:hsl({:.0f},85%,{:.0f}%);color:{}">{:.1f}</td>)html",
        45 - 45 * heat, 100 - 65 * heat, heat > 0.7 ? "white" : "black", 100 * error);
  }

  std::map<std::pair<int64_t, std::string>, std::map<int64_t, double>> columns_;
  int64_t layers_ = 0;
  double largest_ = 0;
};

std::string heat_maps(const Comparison& found) {
  HeatMap layers;
  for (const Comparison::Layer& layer : found.layers) {
    layers.set(layer.layer, 0, "own", layer.own_error);
    layers.set(layer.layer, 1, "accumulated", layer.accumulated_error);
  }
  HeatMap projections;
  for (const auto& [name, layer, role, error] : found.projections) {
    if (layer)
      projections.set(*layer, std::ranges::find(found.roles, role) - found.roles.begin(), role,
                      error);
  }
  HeatMap heads;
  for (const Comparison::Head& head : found.heads)
    heads.set(head.layer, head.head, std::to_string(head.head), head.z);
  return layers.section("Layers, % error") + projections.section("Projections, % error") +
         heads.section("Heads' outputs, % error");
}

}  // namespace

std::string comparison_page(const Comparison& comparison, const std::string& reference,
                            const std::string& other, size_t top) {
  const std::vector<ReportTable> tables = tabulate(comparison, top);
  std::string html(kPageStart);
  html += fmt::format("<p>Reference: <code>{}</code><br>Other: <code>{}</code></p>\n",
                      escape_html(reference), escape_html(other));
  html += table_section(tables[0]);
  html += fmt::format(
      "<p>An error is the size of a difference over that of the reference's activation, on a "
      "sample "
      "of {} tokens. A part's own error is what it makes when it is given the reference's "
      "input.</p>\n",
      comparison.sample_tokens);
  html += "<main>\n" + heat_maps(comparison) + "</main><main>\n";
  for (size_t index = 1; index < tables.size(); ++index) html += table_section(tables[index]);
  html += "</main>\n";
  if (!comparison.overrides.empty()) {
    html += fmt::format("<h2>For bitlens quantize</h2><p><code>--override {}</code></p>\n",
                        escape_html(spell_overrides(comparison)));
  }
  return html + "</html>\n";
}

}  // namespace bitlens::cli
