// Passes over time; see Convolution and Scan.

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
