#include <gtest/gtest.h>

#include <set>

#include "bitlens/log.h"
#include "bitlens/quantize.h"
#include "encodings/mlx_affine.h"
#include "families/registry.h"
#include "model/models.h"
#include "support/errors.h"
#include "support/matrices.h"
#include "support/runner.h"
#include "support/writers.h"

namespace bitlens::testing {
namespace {

/// Settings that make a tiny model of any family.
constexpr std::string_view kTinyConfig = R"({
  "vocab_size": 64, "hidden_size": 128, "intermediate_size": 64, "num_hidden_layers": 5,
  "num_attention_heads": 4, "num_key_value_heads": 4, "head_dim": 32, "global_head_dim": 32,
  "sliding_window": 4, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64,
  "linear_num_key_heads": 1, "linear_num_value_heads": 2, "linear_key_head_dim": 32,
  "linear_value_head_dim": 32, "shared_expert_intermediate_size": 64, "full_attn_idxs": [1],
  "n_group": 1, "topk_group": 1, "q_lora_rank": 128, "kv_lora_rank": 64, "qk_nope_head_dim": 16,
  "qk_rope_head_dim": 16, "v_head_dim": 32, "hybrid_override_pattern": "M*-E*",
  "mamba_n_heads": 8, "mamba_d_head": 32, "mamba_d_state": 16, "shared_intermediate_size": 64,
  "moe_shared_expert_intermediate_size": 64,
  "hidden_size_per_layer_input": 32, "quantization": {"bits": 4, "group_size": 64}})";

struct Width {
  int bits;
  int group;
};

Width width_for(std::string_view role) {
  if (role == "q") return {3, 128};
  if (role == "k") return {6, 64};
  return role == "v" ? Width{8, 32} : Width{4, 64};
}

/// Writes a checkpoint of random weights as MLX would, for whatever a family's spec holds.
class RandomCheckpoint : public TemporaryFolder {
 public:
  explicit RandomCheckpoint(const Family& family) : config_(parse_json(kTinyConfig)) {
    config_["model_type"] = family.name;
    if (family.name == "granitemoehybrid")
      config_["layer_types"] = {"mamba", "attention", "mamba", "attention", "mamba"};
    const ModelSpec spec = family.describe(Config(config_));
    const Inventory inventory = take_inventory(spec);
    for (const ProjectionSpec& projection : inventory.projections) {
      for (const RoleSpec& plane : projection.planes)
        add_matrix(*plane.linear, width_for(plane.role));
    }
    for (const NormSpec* norm : inventory.norms) {
      if (norm->has_gain)
        add_floats(norm->name.transformers + ".weight", {norm->width}, norm->adds_one ? 0 : 1);
      if (norm->has_bias) add_floats(norm->name.transformers + ".bias", {norm->width});
    }
    for (const ArraySpec* array : inventory.arrays) {
      if (array->first_channel > 0) continue;
      const int64_t channels = std::max(array->channels, array->fused_channels);
      add_floats(array->name.transformers + ".weight", {channels, array->depth}, 1);
      if (array->has_bias) add_floats(array->name.transformers + ".bias", {channels});
    }
    write("config.json", config_.dump());
    write("model.safetensors", tensors_.finish());
  }

 private:
  void add_floats(const std::string& name, const std::vector<int64_t>& shape, float mean = 0,
                  float deviation = 0.1F) {
    Values values = random_values(random_, shape[0] * (shape.size() > 1 ? shape[1] : 1), deviation);
    for (float& value : values) value += mean;
    tensors_.add(name, "F32", shape, bytes_of(values));
  }

  void add_matrix(const LinearSpec& linear, Width width) {
    const std::string& module = linear.name.transformers;
    const int64_t rows = std::max(linear.rows, linear.fused_rows);
    if (tensors_.has(module + ".weight")) return;
    if (linear.has_bias) add_floats(module + ".bias", {rows});
    if (linear.columns % width.group != 0)
      return add_floats(module + ".weight", {rows, linear.columns});

    std::vector<uint32_t> codes(rows * linear.columns * width.bits / 32);
    for (uint32_t& word : codes) word = random_();
    tensors_.add(module + ".weight", "U32", {rows, std::ssize(codes) / rows}, bytes_of(codes));
    const float step = 0.3F / static_cast<float>((1 << width.bits) - 1);
    add_floats(module + ".scales", {rows, linear.columns / width.group}, step, step / 10);
    add_floats(module + ".biases", {rows, linear.columns / width.group}, -0.15F, 0.01F);
    config_["quantization"][module] = {{"bits", width.bits}, {"group_size", width.group}};
  }

  Json config_;
  SafetensorsWriter tensors_;
  std::mt19937 random_;
};

/// Another matrix's values, unquantized.
class DecodedMatrix final : public StoredMatrix {
 public:
  explicit DecodedMatrix(const StoredMatrix& source)
      : StoredMatrix({source.rows(), source.columns(), "F32", 0, {.kind = Layout::Kind::dense}}),
        values_(source.decode()) {}

  void split_row(int64_t row, const Fields& fields) const override {
    std::memcpy(fields.codes, &values_[row * columns()], columns() * sizeof(float));
  }
  void evict() const override {}

 private:
  Values values_;
};

bool is_qkv(const RoleSpec& plane) {
  return plane.role == "q" || plane.role == "k" || plane.role == "v";
}

/// A file gives a fused module one encoding, so its planes are told apart here instead.
void mix_fused_planes(const ProjectionSpec& projection, StoredWeights& stored) {
  for (const RoleSpec& plane : projection.planes) {
    if (plane.linear->fused_rows == 0) continue;
    const Width width = width_for(plane.role);
    stored.linears.at(plane.linear).weight =
        std::make_shared<RandomMatrix>(mlx_affine_layout(width.bits, width.group, DType::f32),
                                       plane.linear->rows, plane.linear->columns, 1);
  }
}

Logits logits_of(const ModelSpec& spec, const StoredWeights& stored,
                 const std::vector<Token>& tokens) {
  const auto backend = open_backend({.math = Math::exact});
  const Weights weights(take_inventory(spec), stored, *backend);
  const int64_t count = std::ssize(tokens);
  return Runner(spec, weights, *backend, {DType::f32, count, count}).feed(tokens);
}

TEST(EveryFamily, RunsWithQKAndVInThreeWidthsAndGroups) {
  const std::vector<Token> tokens = {3, 14, 15, 9, 26, 53, 58, 9, 7};
  for (const Family& family : families()) {
    SCOPED_TRACE(family.name);
    const RandomCheckpoint folder(family);
    const Checkpoint checkpoint = open_checkpoint(folder.path());
    const ModelSpec spec = describe_model(checkpoint);
    StoredWeights stored = bind_weights(spec, checkpoint);

    std::set<int> bits;
    std::set<int> groups;
    for (const ProjectionSpec& projection : take_inventory(spec).projections) {
      if (!is_qkv(projection.planes[0])) continue;
      mix_fused_planes(projection, stored);
      for (const RoleSpec& plane : projection.planes) {
        if (!is_qkv(plane)) continue;
        bits.insert(stored.linears.at(plane.linear).weight->layout().bits);
        groups.insert(stored.linears.at(plane.linear).weight->layout().group);
      }
    }
    EXPECT_EQ(bits, (std::set{3, 6, 8}));
    EXPECT_EQ(groups, (std::set{32, 64, 128}));

    const Logits mixed = logits_of(spec, stored, tokens);
    for (auto& [linear, module] : stored.linears)
      module.weight = std::make_shared<DecodedMatrix>(*module.weight);
    EXPECT_LT(worst_error(mixed, logits_of(spec, stored, tokens), tokens.size()), 1e-5);
  }
}

TEST(VisionWeights, AreSkippedWithOneLogLine) {
  std::vector<std::string> lines;
  set_log_handler(
      [&](LogLevel /*level*/, std::string_view message) { lines.emplace_back(message); });
  Model::load(Case("families/qwen3-vl-moe").model);
  set_log_handler({});
  EXPECT_THAT(lines, ::testing::ElementsAre(::testing::HasSubstr("vision")));
}

TEST(Routers, TellLogitsApartThatAreEqualInBf16) {
  const Case pinned("families/mixtral");
  const Model model = Model::load(pinned.model, {.dtype = DType::bf16});
  for (const int best : {1, 2}) {
    Session session(model);
    session.add_hook("blocks.0.mlp.hook_router_logits", [&](Activation& logits) {
      EXPECT_NE(logits.values[0], rounded(logits.values[0], DType::bf16));
      std::ranges::copy(Values{0, 8, 8, 0}, logits.values.begin());
      logits.values[best] = 8.01F;
    });
    float chosen = -1;
    session.add_hook("blocks.0.mlp.hook_expert_indices",
                     [&](Activation& indices) { chosen = indices.values[0]; });
    session.feed(std::span(pinned.tokens).first(1));
    EXPECT_EQ(chosen, best);
  }
}

TEST(Gemma, KeepsAResidualBeyondTheRangeOfF16) {
  const Case pinned("families/gemma3-huge-residual");
  Session session(Model::load(pinned.model, {.dtype = DType::f16, .math = Math::exact}));
  float largest = 0;
  session.add_hook("blocks.1.hook_resid_post",
                   [&](Activation& residual) { largest = std::ranges::max(residual.values); });
  EXPECT_LT(worst_error(all_logits(session, pinned.tokens), pinned.logits, pinned.tokens.size()),
            0.01);
  EXPECT_GT(largest, 65504);
}

TEST(Olmo, GivesItsReferencesLogits) {
  const Case pinned("families/olmo3");
  Session session(Model::load(pinned.model, {.dtype = DType::f32, .math = Math::exact}));
  EXPECT_LT(worst_error(all_logits(session, pinned.tokens), pinned.logits, pinned.tokens.size()),
            1e-4);
}

TEST(Olmo, RefusesToUngroupKeysThatShareANorm) {
  const Case pinned("families/olmo3");
  Session session(Model::load(pinned.model), {.ungroup_queries = true});
  EXPECT_THAT([&] { session.feed(pinned.tokens); }, FailsWith("cannot be ungrouped"));
}

TEST(Families, ThatCannotBeWrittenAreRefusedByName) {
  const TemporaryFolder folder;
  EXPECT_THAT(
      [&] {
        quantize_checkpoint(Case("families/qwen3-next").model, "affine_4", folder.path() / "out");
      },
      FailsWith("cannot write a qwen3_next model"));
}

TEST(FamilySettings, ThatCannotBeObeyedAreRefused) {
  const auto expect_refusal = [](const char* name, const char* patch, const char* part) {
    const EditableModel copy{Case(std::string("families/") + name)};
    copy.patch_config(patch);
    EXPECT_THAT([&] { Model::load(copy.path()); }, FailsWith(part)) << patch;
  };
  expect_refusal("mixtral", R"({"num_experts_per_tok": 5})", "5 of 4 experts");
  expect_refusal("mixtral", R"({"num_local_experts": 1000000})", "at most");
  expect_refusal("mixtral", R"({"is_causal": false})", "is_causal");
  expect_refusal("gpt-oss", R"({"swiglu_limit": 5})", "swiglu_limit");
  expect_refusal("glm4-moe", R"({"n_group": 3})", "groups");
  expect_refusal("qwen3-next", R"({"linear_num_key_heads": 3})", "cannot share");
  expect_refusal("deepseek-v3", R"({"scoring_func": "softmax"})", "scoring_func");
  expect_refusal("nemotron-h", R"({"n_groups": 3})", "in 3 groups");
  expect_refusal("nemotron-h", R"({"layers_block_type": ["conv"]})", "unknown kind");
  expect_refusal("granite-hybrid", R"({"time_step_limit": [0, 100]})", "time_step_limit");
  expect_refusal("gemma3-long", R"({"use_bidirectional_attention": true})", "bidirectional");
  expect_refusal("gemma4-moe", R"({"num_kv_shared_layers": 1})", "no earlier layer of its kind");
  expect_refusal("phi3-longrope", R"({"rope_parameters": {"long_factor": [1]}})",
                 "6 RoPE frequency factors");
}

}  // namespace
}  // namespace bitlens::testing
