#pragma once

#include <string>
#include <vector>

#include "bitlens/compare.h"

namespace bitlens::cli {

/// Cells of text, for the terminal or for a page.
struct ReportTable {
  std::string title;
  std::vector<std::string> columns;  ///< The first `text_columns` hold words, and the rest numbers.
  size_t text_columns = 1;
  std::vector<std::vector<std::string>> rows;
};

/// The summary, and then each list that is not empty, cut to `top` rows.
std::vector<ReportTable> tabulate(const Comparison& found, size_t top);

/// The overrides as one argument of quantize's --override.
std::string spell_overrides(const Comparison& comparison);

std::string percent(double share);

/// A page that needs no other file and runs no script.
std::string comparison_page(const Comparison& comparison, const std::string& reference,
                            const std::string& other, size_t top);

}  // namespace bitlens::cli
