#pragma once

#include "cli/options.h"

namespace bitlens::cli {

/// Each carries out one command, in a file named after it, and throws if it fails.
void execute(const RunCommand& command);
void execute(const InspectCommand& command);
void execute(const TokenizeCommand& command);
void execute(const LogitsCommand& command);
void execute(const EmbedCommand& command);
void execute(const PerplexityCommand& command);
void execute(const BenchCommand& command);
void execute(const ServeCommand& command);
void execute(const QuantizeCommand& command);
void execute(const CompareCommand& command);

// These three are in cache.cpp.
void execute(const PullCommand& command);
void execute(const ListCommand& command);
void execute(const RemoveCommand& command);

}  // namespace bitlens::cli
