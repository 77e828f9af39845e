#pragma once

#include "cli/options.h"
#include "cli/reports/bench_report.h"

namespace bitlens::cli {

/// Times greedy replies to the prompts in `file`, a JSON object with a list of them for each kind.
std::vector<ReplyTest> time_replies(const Model& model, const std::string& file,
                                    const BenchCommand& command);

}  // namespace bitlens::cli
