// Passes over time; see Convolution, Scan and LinearAttention.

DEVICE void convolve_channels(ConvolveJob job) {
  const int channel = global_thread();
  if (channel >= job.channels) return;
  for (int token = 0; token < job.tokens; ++token) {
    float sum = is_null(job.bias) ? 0.0F : load_float(job.bias, channel);
    for (int tap = 0; tap < job.tap_count; ++tap) {
      const int place = tap * job.channels + channel;
      const float x = tap + 1 < job.tap_count ? load_float(job.history, place + job.channels)
                                              : load_at(job.values, token, channel);
      store_float(job.history, place, x);
      sum += x * load_float(job.taps, place);
    }
    store_at(job.values, token, channel, activated(job.nonlinearity, sum));
  }
}

DEVICE void scan_channels(ScanJob job) {
  const int channel = global_thread();
  if (channel >= job.channels) return;
  for (int token = 0; token < job.tokens; ++token) {
    const float x = load_at(job.values, token, channel);
    const float delta = soft_plus(load_at(job.steps, token, channel));
    float sum = x * load_float(job.skip, channel);
    for (int index = 0; index < job.states; ++index) {
      const int place = index * job.channels + channel;
      const float kept = exponential(delta * load_float(job.decay, place));
      const float next =
          kept * load_float(job.state, place) + delta * x * load_at(job.b, token, index);
      store_float(job.state, place, next);
      sum += next * load_at(job.c, token, index);
    }
    store_at(job.values, token, channel, sum * activated(kSilu, load_at(job.gate, token, channel)));
  }
}

const int kStateRows = kWidestStateKey / kStateTeam;  // Of a thread.

/// DeltaNet and Mamba-2. A team keeps one column of a head's state in its registers throughout.
DEVICE void attend_linearly(LinearAttentionJob job) {
  const int head_blocks = ceil_div(job.value_width, kStateColumns);
  const int head = block_index() / head_blocks;
  const int wanted = block_index() % head_blocks * kStateColumns + thread_index() / kStateTeam;
  const bool is_real = wanted < job.value_width;  // The others only keep step.
  const int column = head * job.value_width + wanted;
  const int member = thread_index() % kStateTeam;
  const int rows = is_real ? ceil_div(job.key_width - member, kStateTeam) : 0;
  const int key_head = job.is_tiled != 0 ? head % job.key_heads : head * job.key_heads / job.heads;
  const int first_key = key_head * job.key_width + member;
  const int first_state = (head * job.key_width + member) * job.value_width + wanted;

  float state[kStateRows];
  UNROLL
  for (int i = 0; i < kStateRows; ++i)
    state[i] =
        i < rows ? load_float(job.state, first_state + i * kStateTeam * job.value_width) : 0.0F;
  for (int token = 0; token < job.tokens; ++token) {
    const Address keys = address_at(job.keys, token, first_key);
    const Address queries = address_at(job.queries, token, first_key);
    const float delta =
        soft_plus(load_at(job.decay, token, head) + load_float(job.decay_bias, head));
    const float kept = exponential(load_float(job.rates, head) * delta);
    const float value = is_real ? load_at(job.values, token, column) : 0.0F;
    float change = delta * value;
    if (!is_null(job.strength.start)) {
      float recalled = 0.0F;
      UNROLL
      for (int i = 0; i < kStateRows; ++i) {
        if (i < rows) recalled += load_float(keys, i * kStateTeam) * state[i];
      }
      recalled = reduce_team(recalled, false, kStateTeam);
      change = logistic(load_at(job.strength, token, head)) * (value - kept * recalled);
    }
    float sum = 0.0F;
    UNROLL
    for (int i = 0; i < kStateRows; ++i) {
      if (i < rows) {
        state[i] = kept * state[i] + load_float(keys, i * kStateTeam) * change;
        sum += load_float(queries, i * kStateTeam) * state[i];
      }
    }
    sum = reduce_team(sum, false, kStateTeam);
    if (!is_null(job.skip)) sum += load_float(job.skip, head) * value;
    if (is_real && member == 0) store_at(job.to, token, column, sum);
  }
  UNROLL
  for (int i = 0; i < kStateRows; ++i) {
    if (i < rows) store_float(job.state, first_state + i * kStateTeam * job.value_width, state[i]);
  }
}
