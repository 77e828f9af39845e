#include "bitlens/model.h"

#include "base/os/fork.h"
#include "bindings.h"
#include "bitlens/hub.h"
#include "bitlens/inspect.h"

namespace bitlens::python {
namespace {

void bind_descriptions(nb::module_& module) {
  nb::class_<ModelShape>(module, "ModelShape")
      .def_ro("family", &ModelShape::family)
      .def_ro("layers", &ModelShape::layers)
      .def_ro("width", &ModelShape::width)
      .def_ro("mlp_width", &ModelShape::mlp_width)
      .def_ro("heads", &ModelShape::heads)
      .def_ro("kv_heads", &ModelShape::kv_heads)
      .def_ro("head_width", &ModelShape::head_width)
      .def_ro("vocabulary", &ModelShape::vocabulary);
  nb::class_<ModelInfo>(module, "ModelInfo")
      .def_ro("shape", &ModelInfo::shape)
      .def_ro("dtype", &ModelInfo::dtype)
      .def_ro("kv_dtype", &ModelInfo::kv_dtype)
      .def_prop_ro("kv_type_name",
                   [](const ModelInfo& info) { return std::string(kv_type_name(info)); })
      .def_ro("math", &ModelInfo::math)
      .def_ro("device", &ModelInfo::device)
      .def_ro("threads", &ModelInfo::threads)
      .def_ro("context", &ModelInfo::context)
      .def_ro("batch_size", &ModelInfo::batch_size)
      .def_ro("can_see", &ModelInfo::can_see)
      .def_ro("weight_bytes", &ModelInfo::weight_bytes);
  nb::class_<LayerTraits>(module, "LayerTraits")
      .def_ro("heads", &LayerTraits::heads)
      .def_ro("kv_heads", &LayerTraits::kv_heads)
      .def_ro("rotary_width", &LayerTraits::rotary_width)
      .def_ro("window", &LayerTraits::window)
      .def_ro("attention_scale", &LayerTraits::attention_scale)
      .def_ro("attention_cap", &LayerTraits::attention_cap)
      .def_ro("is_parallel", &LayerTraits::is_parallel)
      .def_ro("nonlinearity", &LayerTraits::nonlinearity)
      .def_ro("experts", &LayerTraits::experts)
      .def_ro("passes_value_bias", &LayerTraits::passes_value_bias)
      .def_ro("residual_scale", &LayerTraits::residual_scale)
      .def_ro("active_experts", &LayerTraits::active_experts);
  nb::class_<ModelTraits>(module, "ModelTraits")
      .def_ro("layers", &ModelTraits::layers)
      .def_ro("embedding_scale", &ModelTraits::embedding_scale)
      .def_ro("logit_scale", &ModelTraits::logit_scale)
      .def_ro("logit_cap", &ModelTraits::logit_cap)
      .def_ro("can_start_anywhere", &ModelTraits::can_start_anywhere)
      .def_ro("can_branch", &ModelTraits::can_branch);
  nb::enum_<ModuleInfo::Kind>(module, "ModuleKind")
      .value("matrix", ModuleInfo::Kind::matrix)
      .value("rms_norm", ModuleInfo::Kind::rms_norm)
      .value("layer_norm", ModuleInfo::Kind::layer_norm);
  nb::class_<ModuleInfo>(module, "ModuleInfo")
      .def_ro("name", &ModuleInfo::name)
      .def_ro("kind", &ModuleInfo::kind)
      .def_ro("rows", &ModuleInfo::rows)
      .def_ro("columns", &ModuleInfo::columns)
      .def_ro("has_bias", &ModuleInfo::has_bias)
      .def_ro("epsilon", &ModuleInfo::epsilon);
}

void bind_tokenizer(nb::module_& module) {
  const auto encode = [](const Tokenizer& tokenizer, std::string_view text, bool add_special) {
    return tokenizer.encode(text, {.add_special = add_special});
  };
  const auto decode = [](const Tokenizer& tokenizer, const std::vector<Token>& tokens,
                         bool show_special) { return tokenizer.decode(tokens, show_special); };
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def_static("load", &Tokenizer::load, WithoutGil())
      .def("spellings", &Tokenizer::spellings)
      .def("encode", encode, WithoutGil())
      .def("decode", decode)
      .def_prop_ro("size", &Tokenizer::size)
      .def_prop_ro("bos", &Tokenizer::bos)
      .def_prop_ro("eos", &Tokenizer::eos)
      .def_prop_ro("stop_tokens", &Tokenizer::stop_tokens)
      .def_prop_ro("suppressed_tokens", &Tokenizer::suppressed_tokens);
  nb::class_<ChatTemplate>(module, "ChatTemplate")
      .def(nb::init<const std::string&, std::string, std::string>())
      .def_static("load", &ChatTemplate::load, WithoutGil())
      .def("render_json", &ChatTemplate::render_json);
}

std::filesystem::path resolve(const std::string& name, const nb::callable& on_progress,
                              bool checks_family) {
  const auto report = [&](const DownloadProgress& progress) {
    const nb::gil_scoped_acquire acquired;
    on_progress(progress.file, progress.done_bytes, progress.total_bytes);
  };
  const nb::gil_scoped_release released;
  return resolve_model(name, {.on_progress = report,
                              .check = checks_family ? check_family : nullptr,
                              .with_mmproj = checks_family});
}

Model load_model(const std::filesystem::path& path, const LoadOptions& options) {
  const ForkDelay delay;  // Loading takes other libraries' locks, which a child would find held.
  return Model::load(path, options);
}

Model load_draft(const Model& model, const std::filesystem::path& path) {
  const ForkDelay delay;
  return model.load_draft(path);
}

Floats weight_of(const Model& model, std::string_view name,
                 const std::optional<View<const Token>>& rows) {
  return compute([&] { return rows ? model.weight(name, span_of(rows)) : model.weight(name); });
}

Floats bias_of(const Model& model, std::string_view name) {
  return compute([&] { return model.bias(name); });
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_descriptions(module);
  bind_tokenizer(module);
  module.def("resolve_model", resolve);
  nb::enum_<KvQuantization>(module, "KvQuantization")
      .value("none", KvQuantization::none)
      .value("q8_0", KvQuantization::q8_0);
  nb::class_<LoadOptions>(module, "LoadOptions")
      .def(nb::init())
      .def_rw("dtype", &LoadOptions::dtype)
      .def_rw("math", &LoadOptions::math)
      .def_rw("kv_dtype", &LoadOptions::kv_dtype)
      .def_rw("kv_quantization", &LoadOptions::kv_quantization)
      .def_rw("device", &LoadOptions::device)
      .def_rw("threads", &LoadOptions::threads)
      .def_rw("context", &LoadOptions::context)
      .def_rw("draft_head", &LoadOptions::draft_head)
      .def_rw("mmproj", &LoadOptions::mmproj)
      .def_rw("image_tokens", &LoadOptions::image_tokens)
      .def_rw("lora", &LoadOptions::lora)
      .def_rw("quantize", &LoadOptions::quantize);
  nb::class_<HookOptions>(module, "HookOptions")
      .def(nb::init())
      .def_rw("split_qkv_input", &HookOptions::split_qkv_input)
      .def_rw("attn_in", &HookOptions::attn_in)
      .def_rw("attn_result", &HookOptions::attn_result)
      .def_rw("mlp_in", &HookOptions::mlp_in)
      .def_rw("ungroup_queries", &HookOptions::ungroup_queries);
  nb::class_<Model>(module, "Model")
      .def_static("load", load_model, WithoutGil())
      .def("load_draft", load_draft, WithoutGil())
      .def_prop_ro("info", &Model::info)
      .def("tokenizer", &Model::tokenizer, nb::rv_policy::copy, WithoutGil())
      .def("chat_template", &Model::chat_template, nb::rv_policy::copy)
      .def("hook_names", nb::overload_cast<const HookOptions&>(&Model::hook_names, nb::const_))
      .def("check_hook_name", &Model::check_hook_name)
      .def("traits", &Model::traits)
      .def("modules", &Model::modules)
      .def("weight", weight_of, nb::arg("name"), nb::arg("rows") = nb::none())
      .def("bias", bias_of);
}

}  // namespace bitlens::python
