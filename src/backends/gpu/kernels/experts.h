// Choosing experts, and summing their outputs. Their products are multiply_vectors().

/// NaN ranks last, so that a choice is always some expert's number.
DEVICE float merit(Address values, int index) {
  const float value = load_float(values, index);
  return is_nan(value) ? minus_infinity() : value;
}

/// A thread for each token and expert counts the experts that beat it.
DEVICE void rank_experts(RoutingJob job) {
  const Place own = own_place(job.experts);
  if (own.column >= job.experts) return;
  const int first = own.row * job.experts;
  const float score = merit(job.scores, first + own.column);
  const float logit = merit(job.logits, first + own.column);
  int rank = 0;
  for (int other = 0; other < job.experts; ++other) {
    const float other_score = merit(job.scores, first + other);
    const float other_logit = merit(job.logits, first + other);
    const bool wins_tie = other_logit > logit || (other_logit == logit && other < own.column);
    if (other_score > score || (other_score == score && wins_tie)) ++rank;
  }
  if (rank < job.choices) store_float(job.chosen, own.row * job.choices + rank, float(own.column));
}

DEVICE void weigh_experts(RoutingJob job) {
  const int token = global_thread();
  if (token >= job.tokens) return;
  const int first = token * job.choices;
  float total = 0.0F;
  for (int choice = first; choice < first + job.choices; ++choice)
    total += load_float(job.scores, token * job.experts + int(load_float(job.chosen, choice)));
  for (int choice = first; choice < first + job.choices; ++choice) {
    const int expert = int(load_float(job.chosen, choice));
    float weight = load_float(job.scores, token * job.experts + expert);
    if (job.renormalizes != 0) weight /= total;
    if (!is_null(job.expert_scales)) weight *= load_float(job.expert_scales, expert);
    store_float(job.weights, choice, weight);
  }
}

/// A block for each choice counts those that come before it in Mixture::hidden.
DEVICE void assign_slots(MixtureJob job) {
  const int own = block_index();
  const float expert = load_float(job.chosen, own);
  float before = 0.0F;
  for (int other = thread_index(); other < job.tokens * job.choices; other += kBlockThreads) {
    const float other_expert = load_float(job.chosen, other);
    const int ranks_apart = other % job.choices - own % job.choices;
    const bool is_earlier = ranks_apart < 0 || (ranks_apart == 0 && other < own);
    if (other_expert < expert || (other_expert == expert && is_earlier)) before += 1.0F;
  }
  before = reduce_block(before, false);
  if (thread_index() == 0) store_word(job.slots + Address(4 * own), uint(before));
}

/// Copies each token's row to the slots of its choices.
DEVICE void gather_slots(MixtureJob job) {
  const Place own = own_place(job.columns);
  if (own.column >= job.columns) return;
  store_at(job.to, load_int(job.slots, own.row), own.column,
           load_at(job.from, own.row / job.choices, own.column));
}

DEVICE void sum_experts(MixtureJob job) {
  const Place own = own_place(job.columns);
  if (own.column >= job.columns) return;
  float sum = 0.0F;
  for (int choice = own.row * job.choices; choice < (own.row + 1) * job.choices; ++choice)
    sum += load_float(job.weights, choice) *
           load_at(job.from, load_int(job.slots, choice), own.column);
  store_at(job.to, own.row, own.column, sum);
}
