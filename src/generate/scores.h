#pragma once

#include <span>

#include "bitlens/scheduler.h"

namespace bitlens {

/// log Σ exp(logit): a logit less this is a log-probability.
double log_normalizer(std::span<const float> logits);

ScoredToken score_token(std::span<const float> logits, Token token, int64_t alternatives);

}  // namespace bitlens
