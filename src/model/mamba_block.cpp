#include "model/blocks.h"

namespace bitlens {
namespace {

/// The scan of `x`, with the step sizes, B and C that x itself selects.
Scan select_scan(Pass& pass, const MambaSpec& spec, const Tensor& x, const Tensor& gate) {
  const Weights& weights = pass.weights;
  const Tensor narrow_steps = pass.activations(Workspace::selection, spec.step_down.rows);
  const Scan scan{.values = x,
                  .steps = pass.floats(Workspace::z, x.columns),
                  .gate = gate,
                  .b = pass.floats(Workspace::selection, spec.b.rows, 1),
                  .c = pass.floats(Workspace::selection, spec.c.rows, 2),
                  .decay = weights.array(spec.decay).values,
                  .skip = weights.array(spec.skip).values,
                  .state = reinterpret_cast<float*>(pass.cache.mamba_state(pass.layer).state.data)};
  pass.project({x}, {weights.plane(spec.step_down, narrow_steps), weights.plane(spec.b, scan.b),
                     weights.plane(spec.c, scan.c)});
  pass.normalize_in_place(narrow_steps, spec.step_norm);
  pass.normalize_in_place(scan.b, spec.b_norm);
  pass.normalize_in_place(scan.c, spec.c_norm);
  pass.project({narrow_steps}, {weights.plane(spec.step_up, scan.steps)});
  return scan;
}

}  // namespace

void run_mamba(Pass& pass, const LayerSpec& layer, const Input& input) {
  const MambaSpec& spec = *layer.mamba;
  const Tensor x = pass.activations(Workspace::hidden, spec.x.rows);
  const Tensor gate = pass.activations(Workspace::up, spec.gate.rows);
  pass.project(input, {pass.weights.plane(spec.x, x), pass.weights.plane(spec.gate, gate)});
  pass.lap("Mamba input");

  const Weights::Array& kernel = pass.weights.array(spec.convolution);
  const Tensor& history = pass.cache.mamba_state(pass.layer).history;
  pass.backend.convolve(
      {x, history.rows, kernel.values, kernel.bias, reinterpret_cast<float*>(history.data)});
  pass.offer(Point::mamba_x, x);
  const Scan scan = select_scan(pass, spec, x, gate);
  pass.offer(Point::mamba_step, scan.steps);
  pass.backend.scan(scan);
  pass.offer(Point::mamba_y, x);
  pass.lap("Mamba scan");

  if (!pass.drop_finished_tokens()) return;
  pass.add_projection(pass.live_rows(x), spec.out, pointer_to(layer.attention_post_norm),
                      Point::attn_out);
  pass.lap("Mamba output");
}

}  // namespace bitlens
