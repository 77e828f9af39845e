#include "model/module_index.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text/nearest.h"

namespace bitlens {
namespace {

std::string nonlinearity_name(Nonlinearity f) {
  switch (f) {
    case Nonlinearity::silu: return "silu";
    case Nonlinearity::gelu_tanh: return "gelu_tanh";
    case Nonlinearity::gelu_erf: return "gelu_erf";
    case Nonlinearity::relu: break;
  }
  return "relu";
}

LayerTraits layer_traits(const LayerSpec& layer) {
  const MlpSpec& mlp = layer.mlp ? *layer.mlp : layer.experts->experts[0];
  LayerTraits traits{.is_parallel = layer.is_parallel,
                     .nonlinearity = nonlinearity_name(mlp.nonlinearity)};
  if (const auto& attention = layer.attention) {
    traits.heads = attention->heads;
    traits.kv_heads = attention->kv_heads;
    traits.rotary_width = attention->rope ? 2 * std::ssize(attention->rope->frequencies) : 0;
    traits.window = attention->window;
    traits.attention_scale = attention->scale;
    traits.attention_cap = attention->cap;
  }
  if (layer.experts) {
    traits.experts = std::ssize(layer.experts->experts);
    traits.active_experts = layer.experts->active;
  }
  return traits;
}

}  // namespace

ModelTraits traits_of(const ModelSpec& spec) {
  ModelTraits traits{.embedding_scale = spec.embedding_scale,
                     .logit_scale = spec.logit_scale,
                     .logit_cap = spec.logit_cap,
                     .can_start_anywhere = !spec.layer_inputs && !spec.shares_keys()};
  traits.can_branch = traits.can_start_anywhere;
  for (const LayerSpec& layer : spec.layers) {
    traits.layers.push_back(layer_traits(layer));
    if (layer.mamba) traits.can_branch = false;
  }
  return traits;
}

ModuleIndex::ModuleIndex(const ModelSpec& spec) {
  add("embed", spec.embedding);
  add("pos_embed", spec.positions);
  if (spec.layer_inputs) {
    add("layer_inputs.embed", spec.layer_inputs->embedding);
    add("layer_inputs.projection", spec.layer_inputs->projection);
    add("layer_inputs.norm", spec.layer_inputs->norm);
  }
  for (size_t layer = 0; layer < spec.layers.size(); ++layer)
    add(fmt::format("blocks.{}", layer), spec.layers[layer]);
  add("ln_final", spec.final_norm);
  add("unembed", spec.head ? *spec.head : spec.embedding);
  for (size_t place = 0; place < modules_.size(); ++place)
    places_.emplace(modules_[place].info.name, place);
}

const Module& ModuleIndex::find(std::string_view name) const {
  if (const auto found = places_.find(std::string(name)); found != places_.end())
    return modules_[found->second];
  std::vector<std::string> names;
  names.reserve(modules_.size());
  for (const Module& module : modules_) names.push_back(module.info.name);
  fail("this model has no module named \"{}\"; the nearest are {}", name,
       fmt::join(nearest_names(name, names), ", "));
}

void ModuleIndex::add(const std::string& name, const LinearSpec& linear) {
  modules_.push_back(
      {{name, ModuleInfo::Kind::matrix, linear.rows, linear.columns, linear.has_bias}, &linear});
}

void ModuleIndex::add(const std::string& name, const NormSpec& norm) {
  const auto kind = norm.centre ? ModuleInfo::Kind::layer_norm : ModuleInfo::Kind::rms_norm;
  modules_.push_back({{name, kind, 1, norm.width, norm.has_bias, norm.epsilon}, nullptr, &norm});
}

void ModuleIndex::add(const std::string& name, const LayerSpec& layer) {
  add(name + ".ln1", layer.attention_norm);
  add(name + ".attn", layer.attention);
  add(name + ".mamba", layer.mamba);
  add(name + ".ln1_post", layer.attention_post_norm);
  add(name + ".ln2", layer.mlp_norm);
  add(name + ".mlp", layer.experts);
  add(name + ".mlp", layer.mlp);
  add(name + ".ln2_post", layer.mlp_post_norm);
  if (layer.own_input) {
    add(name + ".layer_input.gate", layer.own_input->gate);
    add(name + ".layer_input.out", layer.own_input->down);
    add(name + ".layer_input.norm", layer.own_input->norm);
  }
}

void ModuleIndex::add(const std::string& name, const AttentionSpec& attention) {
  add(name + ".q", attention.q);
  add(name + ".k", attention.k);
  if (attention.k) add(name + ".v", attention.v ? *attention.v : *attention.k);
  add(name + ".q_norm", attention.q_norm);
  add(name + ".k_norm", attention.k_norm);
  add(name + ".v_norm", attention.v_norm);
  add(name + ".o", attention.o);
}

void ModuleIndex::add(const std::string& name, const MambaSpec& mamba) {
  add(name + ".x", mamba.x);
  add(name + ".gate", mamba.gate);
  add(name + ".step_down", mamba.step_down);
  add(name + ".b", mamba.b);
  add(name + ".c", mamba.c);
  add(name + ".step_up", mamba.step_up);
  add(name + ".out", mamba.out);
}

void ModuleIndex::add(const std::string& name, const MlpSpec& mlp) {
  add(name + ".gate", mlp.gate);
  add(name + ".in", mlp.up);
  add(name + ".out", mlp.down);
}

void ModuleIndex::add(const std::string& name, const ExpertsSpec& mixture) {
  add(name + ".router", mixture.router);
  for (size_t expert = 0; expert < mixture.experts.size(); ++expert)
    add(fmt::format("{}.experts.{}", name, expert), mixture.experts[expert]);
}

}  // namespace bitlens
