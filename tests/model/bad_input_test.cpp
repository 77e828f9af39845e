#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <variant>

#include "backends/buffer_pool.h"
#include "base/files.h"
#include "base/recycler.h"
#include "base/text/json.h"
#include "bitlens/log.h"
#include "model/models.h"
#include "support/errors.h"

namespace bitlens::testing {
namespace {

namespace fs = std::filesystem;

auto loading(const fs::path& model) {
  return [model] { Model::load(model); };
}

TEST(BadFiles, AreNamedWithTheirCause) {
  const TemporaryFolder folder;
  EXPECT_THAT(loading(folder.path() / "absent.gguf"), FailsWith("absent.gguf", "No such file"));
  EXPECT_THAT(loading(folder.path()), FailsWith("weight files are missing"));
  EXPECT_THAT(loading(folder.write("notes.txt", "Dear diary, today")),
              FailsWith("notes.txt", "not a GGUF"));
  for (const char* name : {"model.gguf", "model.safetensors"}) {
    const char* pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
    EXPECT_THAT(loading(folder.write(name, pointer)),
                FailsWith(name, "LFS pointer", "git lfs pull"));
    EXPECT_THAT(loading(folder.write(name, "\n<!DOCTYPE html><html>")),
                FailsWith(name, "web page"));
  }
}

TEST(BadFiles, CutAnywhereGiveBothSizes) {
  for (const auto& [name, file] : {std::pair("llama-gguf-q4-k-m", "model.gguf"),
                                   std::pair("llama-mlx-4bit", "model.safetensors")}) {
    const EditableModel copy{Case(name)};
    const std::string whole = read_file(copy.path() / file);
    for (const size_t size : {size_t{6}, size_t{300}, whole.size() / 2, whole.size() - 1}) {
      EXPECT_THAT(loading(copy.write(file, whole.substr(0, size))),
                  FailsWith(file, "cut off", "needs", "found " + std::to_string(size)));
    }
  }
}

TEST(BadFiles, WithADamagedHeaderLoadOrThrow) {
  for (const auto& [name, file] : {std::pair("qwen2-gguf-q4-k-m-fallback", "model.gguf"),
                                   std::pair("gpt2-bnb-nf4", "model.safetensors")}) {
    const Case original(name);
    const EditableModel copy(original);
    const std::string whole = read_file(copy.path() / file);
    int refused = 0;
    for (size_t at = 0; at < 9000; at += 29) {
      std::string damaged = whole;
      damaged[at] = static_cast<char>(damaged[at] ^ (at % 2 == 0 ? 1 : 0x80));
      try {
        all_logits(copy.write(file, damaged), {1, 2}, {.threads = 1});
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 50);
  }
}

TEST(Shards, AStaleIndexIsPassedOverButAMissingShardIsNot) {
  const Case original("qwen2-bf16-sharded");
  const EditableModel copy(original);
  copy.write("model.safetensors.index.json",
             R"({"weight_map": {"a": "model-00001-of-00005.safetensors"}})");
  std::string warning;
  set_log_handler([&](LogLevel /*level*/, std::string_view message) { warning = message; });
  EXPECT_EQ(all_logits(copy.path(), original.tokens), all_logits(original.model, original.tokens));
  set_log_handler({});
  EXPECT_THAT(warning, ::testing::HasSubstr("index.json"));

  fs::remove(copy.path() / "model-00002-of-00004.safetensors");
  EXPECT_THAT(loading(copy.path()), FailsWith("weight files are missing"));
}

TEST(Shards, OnlyTheIndexedOnesAreRead) {
  const Case original("qwen2-bf16-sharded");
  const EditableModel copy(original);
  fs::copy(Case("qwen2-mlx-8bit").model / "model.safetensors", copy.path());
  EXPECT_EQ(all_logits(copy.path(), original.tokens), all_logits(original.model, original.tokens));

  fs::remove(copy.path() / "model-00003-of-00004.safetensors");
  EXPECT_THAT(loading(copy.path()), FailsWith("missing", "model-00003-of-00004.safetensors"));
  copy.replace("model.safetensors.index.json", "model-00003", "../model-00003");
  EXPECT_THAT(loading(copy.path()), FailsWith("not the name of a file in its folder"));
}

TEST(Configs, ThatCannotBeObeyedAreRefused) {
  const auto expect_refusal = [](const char* patch, const auto&... parts) {
    const EditableModel copy{Case("qwen2-bf16-sharded")};
    copy.patch_config(patch);
    EXPECT_THAT(loading(copy.path()), FailsWith(copy.path().string(), parts...)) << patch;
  };
  expect_refusal(R"({"model_type": "rwkv"})", "unknown model family", "rwkv");
  expect_refusal(R"({"quantization_config": {"quant_method": "hqq"}})", "encoding", "hqq");
  expect_refusal(R"({"rope_parameters": {"rope_type": "spiral"}})", "spiral");
  expect_refusal(R"({"hidden_act": "mish"})", "mish");
  expect_refusal(R"({"head_dim": 16777216})", "heads at most 4096 wide");
  expect_refusal(R"({"hidden_size": "64"})", "hidden_size", "expected a number");
  expect_refusal(R"({"num_attention_heads": 0})", "num_attention_heads");
  expect_refusal(R"({"intermediate_size": 96})", "layer 0", "expected [96, 64], found [128, 64]");
  expect_refusal(R"({"num_hidden_layers": 3})", "layers.2.self_attn.q_proj.weight is missing");
  expect_refusal(R"({"num_hidden_layers": 1})", "model.layers.1.", "not part of");
  expect_refusal(R"({"use_sliding_window": true, "layer_types": ["chunked_attention"]})",
                 "chunked_attention");
  expect_refusal(R"({"use_sliding_window": true, "layer_types": ["full_attention"]})",
                 "no entry for layer 1");
}

TEST(TiedHeads, GiveWayToAStoredHeadThatDiffers) {
  const Case original("families/mistral-long");
  const EditableModel copy(original);
  copy.patch_config(R"({"tie_word_embeddings": true})");
  EXPECT_LT(worst_error(all_logits(copy.path(), original.tokens), original.logits,
                        original.tokens.size()),
            1e-4);
}

TEST(Configs, SpellRopeEitherWay) {
  const Case original("llama-mlx-4bit");
  const std::string scaling = R"("rope_type": "llama3", "factor": 8, "low_freq_factor": 1,
      "high_freq_factor": 4, "original_max_position_embeddings": 64)";
  const auto logits = [&](const std::string& patch) {
    const EditableModel copy(original);
    copy.patch_config(R"({"rope_theta": null, "rope_scaling": null})");
    copy.patch_config(patch);
    return all_logits(copy.path(), original.tokens);
  };
  const Logits older = logits(R"({"rope_theta": 500000, "rope_scaling": {)" + scaling + "}}");
  EXPECT_EQ(logits(R"({"rope_parameters": {"rope_theta": 500000, )" + scaling + "}}"), older);
  EXPECT_NE(logits("{}"), older);
}

TEST(MixedPlanes, ThatCannotWorkTogetherAreAllNamed) {
  const EditableModel copy{Case("llama-mlx-mixed-4-8")};
  copy.patch_config(
      R"({"quantization": {"model.layers.1.self_attn.v_proj": {"bits": 6, "group_size": 32}}})");
  EXPECT_THAT(loading(copy.path()), FailsWith("layer 1", "q affine_4_g64 (4 bits, group 64)",
                                              "k affine_4_g64 (4 bits, group 64)",
                                              "v affine (6 bits, group 32)", "v_proj"));
}

TEST(MixedPlanes, KeepTheirStoredWidths) {
  const CheckpointInfo info = inspect(Case("qwen3-mlx-qkv-bits-groups").model);
  EXPECT_EQ(info.layers[0][0].encoding, "affine_4_g128");
  EXPECT_EQ(info.layers[0][1].encoding, "affine_6_g64");
  EXPECT_EQ(info.layers[0][2].encoding, "affine_8_g32");
}

TEST(MixedPlanes, NeedNotBeDeclared) {
  const Case original("llama-mlx-mixed-4-8");
  const EditableModel copy(original);
  copy.patch_config(R"({"quantization": null, "quantization_config": null})");
  copy.patch_config(R"({"quantization": {"bits": 4, "group_size": 64}})");
  EXPECT_EQ(all_logits(copy.path(), original.tokens), all_logits(original.model, original.tokens));

  // Half the bits in twice the group have the same shapes, but not the width that the model needs.
  copy.patch_config(R"({"quantization": {"group_size": 128}})");
  EXPECT_THAT(loading(copy.path()), FailsWith("embed_tokens", "expected"));
}

TEST(Bitsandbytes, AWeightWithoutItsStateIsRefused) {
  const EditableModel copy{Case("gpt2-bnb-nf4")};
  copy.replace("model.safetensors", "quant_state", "quant_other");
  EXPECT_THAT(loading(copy.path()), FailsWith("layer 0", "quant_state is missing"));
}

TEST(Configs, SpellTheirDtypeEitherWay) {
  for (const std::string key : {"dtype", "torch_dtype"}) {
    const EditableModel copy{Case("qwen2-bf16-sharded")};
    copy.patch_config(R"({"dtype": null, "torch_dtype": null})");
    copy.patch_config(Json{{key, "bfloat16"}}.dump());
    EXPECT_EQ(Model::load(copy.path()).info().dtype, DType::bf16) << key;
  }
}

TEST(Configs, MayHaveEverythingUnderTextConfig) {
  const Case original("families/gemma3-long");
  const EditableModel copy(original);
  Json text = read_json_object(copy.path() / "config.json");
  text["tie_word_embeddings"] = true;
  copy.write(
      "config.json",
      Json{{"model_type", "gemma3"}, {"tie_word_embeddings", false}, {"text_config", text}}.dump());
  const std::vector<Token> tokens = {1, 2, 3};
  EXPECT_EQ(all_logits(copy.path(), tokens), all_logits(original.model, tokens));
}

TEST(TiedHeads, FollowTheShellAroundADecoder) {
  const Case original("families/gemma3-long");
  const EditableModel copy(original);
  Json text = read_json_object(copy.path() / "config.json");
  text["tie_word_embeddings"] = false;
  const std::vector<Token> tokens = {1, 2, 3};
  const auto logits_within = [&](const char* shell, const Json& ties) {
    const Json config = {
        {"model_type", shell}, {"tie_word_embeddings", ties}, {"text_config", text}};
    copy.write("config.json", config.dump());
    return all_logits(copy.path(), tokens);
  };
  const Logits expected = all_logits(original.model, tokens);
  EXPECT_EQ(logits_within("llava", true), expected);
  EXPECT_EQ(logits_within("mistral3", nullptr), expected);
  EXPECT_THAT([&] { logits_within("llava", nullptr); }, FailsWith("lm_head.weight is missing"));
  EXPECT_THAT([&] { logits_within("mistral3", false); }, FailsWith("lm_head.weight is missing"));
}

TEST(Configs, TakeANullForAnAbsentSetting) {
  const Case original("qwen2-bf16-sharded");
  const Json whole = read_json_object(original.model / "config.json");
  const EditableModel copy(original);
  const auto outcome = [&](const Json& config) -> std::variant<Logits, std::string> {
    copy.write("config.json", config.dump());
    try {
      return all_logits(copy.path(), {1, 2, 3});
    } catch (const Error& error) {
      return error.what();
    }
  };
  for (const auto& setting : whole.items()) {
    Json config = whole;
    config[setting.key()] = nullptr;
    const auto with_null = outcome(config);
    config.erase(setting.key());
    EXPECT_EQ(with_null, outcome(config)) << setting.key();
  }
}

TEST(Activations, LargerThanMemoryAreRefused) {
  constexpr int64_t kSide = 1 << 22;
  const auto backend = open_backend({.threads = 1});
  EXPECT_THAT([&] { BufferPool(*backend).take(DType::f32, kSide, kSide); },
              FailsWith("the activations take 70368744 MB"));
  EXPECT_THAT([&] { std::make_shared<Recycler>(0)->allocate(4 * kSide * kSide); },
              FailsWith("the activations take 70368744 MB"));
}

TEST(Warnings, CarryNoControlCodesToStandardError) {
  const Case original("qwen2-bf16-sharded");
  const TemporaryFolder folder;
  const fs::path copy = folder.path() / "\x1b[2J";
  fs::copy(original.model, copy);
  folder.write("\x1b[2J/model.safetensors.index.json", R"({"weight_map": {"a": "absent"}})");
  ::testing::internal::CaptureStderr();
  Model::load(copy);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), ::testing::HasSubstr("\\x1b[2J/model"));
}

}  // namespace
}  // namespace bitlens::testing
