#include "cli/reports/compare_report.h"

#include <fmt/format.h>

#include <cmath>

#include "base/text/printable.h"
#include "base/text/strings.h"
#include "cli/terminal/console.h"

namespace bitlens::cli {
namespace {

std::string nats(double divergence) { return fmt::format("{:.3g}", divergence); }

std::string quote_on_one_line(std::string_view text) {
  return '"' + printable(replace_substrings(replace_substrings(text, "\n", "\\n"), "\t", "\\t")) +
         '"';
}

ReportTable summary_of(const Comparison& found) {
  const auto perplexity = [](const Perplexity& result) {
    return fmt::format("{:.4f} +/- {:.4f}", result.value, result.standard_error);
  };
  return {
      fmt::format("Over {} tokens", found.reference.scored_tokens),
      {},
      2,
      {{"KL divergence", nats(found.divergence) + " +/- " + nats(found.divergence_standard_error)},
       {"its 99th percentile", nats(found.divergence_99th_percentile)},
       {"top-1 agreement", percent(found.top_agreement)},
       {"perplexity, reference", perplexity(found.reference)},
       {"perplexity, other", perplexity(found.other)},
       {"memory, reference", format_bytes(found.reference_bytes)},
       {"memory, other", fmt::format("{}, or {}", format_bytes(found.other_bytes),
                                     percent(static_cast<double>(found.other_bytes) /
                                             static_cast<double>(found.reference_bytes)))}}};
}

}  // namespace

std::string percent(double share) {
  return std::isnan(share) ? "-" : fmt::format("{:.2f}%", 100 * share);
}

std::vector<ReportTable> tabulate(const Comparison& found, size_t top) {
  std::vector<ReportTable> tables = {summary_of(found)};
  using Row = std::vector<std::string>;
  const auto add = [&](ReportTable table, const auto& items, const auto& row_of) {
    if (items.size() > top) table.title += fmt::format(" (the first {} of {})", top, items.size());
    for (size_t index = 0; index < std::min(top, items.size()); ++index)
      table.rows.push_back(row_of(items[index]));
    if (!items.empty()) tables.push_back(std::move(table));
  };
  add({"Error by layer", {"layer", "own", "accumulated"}}, found.layers,
      [](const Comparison::Layer& layer) {
        return Row{std::to_string(layer.layer), percent(layer.own_error),
                   percent(layer.accumulated_error)};
      });
  add({"Error by projection", {"projection", "own"}}, found.projections,
      [](const Comparison::Projection& projection) {
        return Row{projection.name, percent(projection.error)};
      });
  add({"Error by head", {"layer.head", "output", "q", "k", "v"}}, found.heads,
      [](const Comparison::Head& head) {
        return Row{fmt::format("{}.{}", head.layer, head.head), percent(head.z), percent(head.q),
                   percent(head.k), percent(head.v)};
      });
  add({"Where they differ most, with each choice's probability in the reference -> in the other",
       {"after", "reference's choice", "", "other's choice", "", "KL"},
       5},
      found.places, [&](const Comparison::Place& place) {
        const Comparison::Odds& odds = found.odds.at(&place - found.places.data());
        const auto change = [](double from, double to) {
          return percent(from) + " -> " + percent(to);
        };
        return Row{quote_on_one_line(place.context),
                   quote_on_one_line(place.reference_choice),
                   change(odds.reference_for_own, odds.other_for_reference),
                   quote_on_one_line(place.other_choice),
                   change(odds.reference_for_other, odds.other_for_own),
                   nats(place.divergence)};
      });
  add({"KL divergence from each tensor alone", {"tensor", "encoding", "size", "KL"}, 2},
      found.tensors, [](const Comparison::Tensor& tensor) {
        return Row{tensor.name, tensor.encoding, format_bytes(tensor.bytes),
                   nats(tensor.divergence)};
      });
  add({"Best use of " + format_bytes(found.budget) + " more",
       {"tensor", "encoding", "adds", "KL gained"},
       2},
      found.overrides, [](const Comparison::Override& override) {
        return Row{override.name, override.encoding, format_bytes(override.extra_bytes),
                   nats(override.gain)};
      });
  return tables;
}

std::string spell_overrides(const Comparison& comparison) {
  std::string text;
  for (const Comparison::Override& override : comparison.overrides)
    text += fmt::format("{}{}={}", text.empty() ? "" : ",", override.name, override.encoding);
  return text;
}

}  // namespace bitlens::cli
