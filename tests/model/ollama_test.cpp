// Files of llama.cpp's converter, restated as Ollama's would have written them, give the same bits.

#include <gmock/gmock.h>

#include <numeric>

#include "base/text/strings.h"
#include "bitlens/tokenizer.h"
#include "checkpoint/containers/gguf_file.h"
#include "checkpoint/containers/shapes.h"
#include "encodings/ggml_types.h"
#include "families/registry.h"
#include "forward/blocks/attention.h"
#include "model/models.h"
#include "support/errors.h"
#include "support/writers.h"

namespace bitlens::testing {
namespace {

/// A copy of a GGUF fixture with Ollama's marks, under a name such as its store gives.
class OllamaBlob {
 public:
  explicit OllamaBlob(const std::string& name) : source(fixture(name)) {
    const GgufFile file = GgufFile::open(source);
    architecture = file.metadata["general.architecture"];
    for (const auto& item : file.metadata.items()) {
      if (item.key().starts_with(architecture + ".")) {
        keys[item.key().substr(architecture.size() + 1)] = item.value();
      } else if (item.key().starts_with("tokenizer.")) {
        others[item.key()] = item.value();
      }
    }
    others["tokenizer.ggml.add_padding_token"] = false;
    for (const GgufFile::Entry& entry : file.tensors) {
      const size_t size = ggml_bytes(find_ggml_type(entry.type), 1, element_count(entry.shape));
      tensors[entry.name] = {"", entry.shape, entry.type,
                             std::string(file.bytes.text().substr(entry.offset, size))};
    }
  }

  /// A JSON merge patch, in which null removes a key.
  void patch(const std::string& changes) { keys.merge_patch(parse_json(changes)); }

  void rename(const std::string& from, const std::string& to) {
    for (auto& [name, tensor] : std::exchange(tensors, {}))
      tensors[replace_substrings(name, from, to)] = tensor;
  }

  void add_unused(std::initializer_list<const char*> names) {
    for (const char* name : names) tensors[name] = {"", {2}, 0, bytes_of<float>({1, 2})};
  }

  std::filesystem::path write() {
    Json metadata = others;
    metadata["general.architecture"] = architecture;
    for (const auto& item : keys.items()) metadata[architecture + "." + item.key()] = item.value();
    std::vector<GgufTensor> listed;
    listed.reserve(tensors.size());
    for (const auto& [name, tensor] : tensors)
      listed.push_back({name, tensor.shape, tensor.type, tensor.bytes});
    return folder_.write(fmt::format("sha256-{}", ++writes_), GgufWriter::write(metadata, listed));
  }

  ModelSpec spec() { return describe_model(open_checkpoint(write())); }

  bool has_same_logits() {
    std::vector<Token> tokens(36);
    std::iota(tokens.begin(), tokens.end(), 3);
    return all_logits(write(), tokens) == all_logits(source, tokens);
  }

  std::filesystem::path source;
  std::string architecture;
  Json keys;
  Json others;
  std::map<std::string, GgufTensor> tensors;

 private:
  TemporaryFolder folder_;
  int writes_ = 0;
};

TEST(Ollama, ImpliesTheScalingOfTheLargerGemma3Models) {
  OllamaBlob blob("gguf/gemma3-text.gguf");
  blob.patch(R"({"rope.scaling.type": null, "rope.scaling.factor": null, "mm.tokens_per_image": 256,
                 "vision.block_count": 27, "context_length": 131072})");
  blob.add_unused({"v.patch_embedding.bias", "mm.mm_soft_emb_norm.weight"});
  EXPECT_TRUE(blob.has_same_logits());
  for (const auto& [layers, factor] : {std::pair(26, 1), {34, 8}, {48, 8}, {62, 8}}) {
    blob.patch(fmt::format(R"({{"context_length": 8192, "block_count": {}}})", layers));
    const auto frequency = [&](int64_t layer) {
      return blob.spec().stack.layers[layer].get<AttentionBlock>().rope->frequencies[0];
    };
    EXPECT_EQ(frequency(5) * factor, 1) << layers;
    EXPECT_EQ(frequency(0), 1) << layers;
  }
}

TEST(Ollama, GaveGemma3ACapThatItLacks) {
  OllamaBlob blob("gguf/gemma3-text.gguf");
  blob.patch(R"({"rope.local.freq_base": 10000.0, "final_logit_softcapping": 30.0})");
  EXPECT_EQ(blob.spec().logit_cap, 30);
  blob.patch(R"({"rope.freq_base": null, "rope.global.freq_base": 2000.0})");
  EXPECT_TRUE(blob.has_same_logits());
  blob.patch(R"({"rope.freq_base": 5.0})");
  EXPECT_THAT([&] { blob.spec(); }, FailsWith("rope.global.freq_base", "disagree"));
}

TEST(Ollama, BundlesGemma4WithItsEncoders) {
  OllamaBlob blob("families/gemma4-moe-gguf/model.gguf");
  blob.patch(R"({"expert_feed_forward_length": null, "audio.block_count": 12})");
  blob.rename("ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale");
  blob.add_unused({"a.blk.0.ln1.weight", "model.vision_tower.std_bias"});
  EXPECT_TRUE(blob.has_same_logits());
}

/// The units of `size` bytes of two texts, in turn.
std::string interleaved(const std::string& first, const std::string& second, size_t size) {
  std::string both;
  for (size_t start = 0; start < first.size(); start += size)
    both += first.substr(start, size) + second.substr(start, size);
  return both;
}

/// Orders the codes of each MXFP4 block as OpenAI's files do.
void pair_codes(GgufTensor& tensor) {
  const std::string stored = tensor.bytes;
  for (size_t start = 1; start < stored.size(); start += 17) {
    const auto code = [&](size_t i) { return (stored[start + i % 16] >> (i / 16 * 4)) & 15; };
    for (size_t i = 0; i < 16; ++i)
      tensor.bytes[start + i] = static_cast<char>(code(2 * i) | code(2 * i + 1) << 4);
  }
  tensor.type = 4;
}

TEST(Ollama, HasStoredGptOssInTwoWays) {
  OllamaBlob blob("gguf/gpt-oss.gguf");
  blob.architecture = "gptoss";
  blob.patch(R"({"rope.scaling.type": null, "rope.scaling.yarn_beta_fast": null,
                 "rope.scaling.yarn_beta_slow": null, "expert_feed_forward_length": null})");
  blob.rename("attn_output", "attn_out");
  blob.rename("attn_sinks.weight", "attn_sinks");
  blob.rename("post_attention_norm", "ffn_norm");
  EXPECT_TRUE(blob.has_same_logits());

  for (const int layer : {0, 1}) {
    for (const char* part : {"weight", "bias"}) {
      const auto name = [&](const char* own) {
        return fmt::format("blk.{}.{}.{}", layer, own, part);
      };
      const auto take = [&](const char* own) { return blob.tensors.extract(name(own)).mapped(); };
      GgufTensor& both = blob.tensors[name("ffn_gate_up_exps")] = take("ffn_gate_exps");
      both.bytes = interleaved(both.bytes, take("ffn_up_exps").bytes,
                               both.bytes.size() / (both.shape[0] * both.shape[1]));
      both.shape[1] *= 2;
      GgufTensor& qkv = blob.tensors[name("attn_qkv")] = take("attn_q");
      for (const GgufTensor& next : {take("attn_k"), take("attn_v")}) {
        qkv.shape[0] += next.shape[0];
        qkv.bytes += next.bytes;
      }
    }
  }
  for (auto& [name, tensor] : blob.tensors) {
    if (name.ends_with("_exps.weight")) pair_codes(tensor);
  }
  EXPECT_TRUE(blob.has_same_logits());
}

TEST(Ollama, SpellsMistral3sScalingItsOwnWay) {
  OllamaBlob blob("gguf/ministral3.gguf");
  blob.patch(R"({
    "rope.scaling.yarn_beta_fast": null, "rope.scaling.beta_fast": 32.0,
    "rope.scaling.yarn_beta_slow": null, "rope.scaling.beta_slow": 1.0,
    "rope.scaling.yarn_log_multiplier": null, "rope.scaling.mscale_all_dim": 1.0,
    "rope.scaling.mscale": 1.0, "attention.temperature_scale": null, "rope.scaling_beta": 0.3,
    "image_token_index": 10, "spatial_merge_size": 2, "mm.projector_bias": false})");
  EXPECT_TRUE(blob.has_same_logits());
  blob.patch(R"({"rope.scaling.mscale": 0.5})");
  EXPECT_FALSE(blob.has_same_logits());
  blob.patch(R"({"rope.scaling.type": "", "rope.scaling.factor": 0.0, "rope.scaling_beta": null,
                 "rope.scaling.beta_fast": 0.0, "rope.scaling.original_context_length": null})");
  EXPECT_EQ(blob.spec().stack.layers[0].get<AttentionBlock>().rope->scaling, "default");
}

TEST(Ollama, LeavesOutTheWidthOfQwensExperts) {
  OllamaBlob blob("families/qwen3-vl-moe-gguf/model.gguf");
  blob.patch(R"({"expert_feed_forward_length": null, "rope.dimension_sections": null,
    "n_deepstack_layers": null, "rope.mrope_section": [4, 2, 2], "norm_top_k_prob": true,
    "vision.deepstack_visual_indexes": [8, 16]})");
  EXPECT_TRUE(blob.has_same_logits());
  blob.patch(R"({"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0})");
  EXPECT_THAT([&] { blob.spec(); }, FailsWith("original_context_length", "Ollama"));
}

TEST(Ollama, StatesTheOrderOfQwen35sHeads) {
  OllamaBlob blob("gguf/qwen3-5-moe.gguf");
  blob.patch(R"({"attention.head_count_kv": [0, 0, 2], "attention.recurrent_layers": null,
    "feed_forward_length": 0, "ssm.v_head_reordered": true, "mrope_sections": [2, 1, 1],
    "rope.mrope_interleaved": true, "image_token_id": 5, "vision_start_token_id": 6,
    "vision_end_token_id": 7})");
  blob.rename("ssm_dt.bias", "ssm_dt");
  blob.add_unused({"mtp.norm.weight", "v.merger.norm.weight"});
  EXPECT_TRUE(blob.has_same_logits());
  blob.patch(R"({"ssm.v_head_reordered": false})");
  EXPECT_THAT([&] { blob.spec(); }, FailsWith("ssm.v_head_reordered"));
}

TEST(Ollama, HasTwoNamesForQwen3Next) {
  OllamaBlob blob("gguf/qwen3-next.gguf");
  blob.patch(R"({"attention.head_count_kv": [0, 0, 0, 2], "norm_top_k_prob": true})");
  blob.rename("ssm_dt.bias", "ssm_dt");
  EXPECT_TRUE(blob.has_same_logits());
  blob.architecture = "qwen35moe";
  EXPECT_TRUE(blob.has_same_logits());
}

TEST(Ollama, MisstatesLfm2sWidth) {
  OllamaBlob blob("gguf/lfm2-moe.gguf");
  blob.patch(R"({"feed_forward_length": 144, "expert_weights_scale": 1.0})");
  blob.rename("token_embd_norm", "output_norm");
  EXPECT_TRUE(blob.has_same_logits());
  blob.patch(R"({"expert_weights_scale": 2.0})");
  EXPECT_FALSE(blob.has_same_logits());
}

TEST(Ollama, SwapsTheLengthsOfLatentAttention) {
  OllamaBlob blob("families/deepseek-v3-gguf/model.gguf");
  blob.architecture = "glm4moelite";
  blob.patch(R"({"attention.key_length": 20, "attention.value_length": 10,
                 "attention.key_length_mla": 28, "attention.value_length_mla": 20})");
  EXPECT_TRUE(blob.has_same_logits());
}

TEST(Ollama, HasAnArchitectureForOlmo3) {
  OllamaBlob blob("gguf/olmo3.gguf");
  blob.architecture = "olmo3";
  blob.keys["rope.scaling.attn_factor"] = blob.keys["rope.scaling.yarn_attn_factor"];
  blob.patch(R"({"rope.scaling.yarn_attn_factor": null, "rope.freq_base_swa": null})");
  EXPECT_TRUE(blob.has_same_logits());
}

TEST(Ollama, MiscountsTheRotatedChannelsOfALlama) {
  OllamaBlob blob("models/llama-gguf-q4-k-m/model.gguf");
  blob.keys["attention.head_dim"] = blob.keys["rope.dimension_count"];
  blob.patch(R"({"rope.dimension_count": 8})");
  EXPECT_TRUE(blob.has_same_logits());
}

TEST(Ollama, LeavesTokenizersImplied) {
  const std::string text = "It's camelCase, 1234567\n\n  (a+b)/\n";
  const auto expect_same = [&](const char* name, const char* architecture, const char* changes) {
    OllamaBlob blob(fmt::format("tokenizer/{}.gguf", name));
    blob.architecture = architecture;
    blob.others.merge_patch(parse_json(changes));
    EXPECT_EQ(Tokenizer::load(blob.write()).encode(text), Tokenizer::load(blob.source).encode(text))
        << name;
  };
  expect_same("gpt-4o", "gptoss", R"({"tokenizer.ggml.pre": "default"})");
  expect_same("tekken", "mistral3", R"({"tokenizer.ggml.pre": "default"})");
  expect_same("llama-bpe", "lfm2", R"({"tokenizer.ggml.pre": "default"})");
  expect_same("gemma4", "gemma4",
              R"({"tokenizer.ggml.model": "llama", "tokenizer.ggml.pre": "gemma4"})");

  OllamaBlob gemma("gguf/gemma3-text.gguf");
  gemma.others.erase("tokenizer.ggml.add_space_prefix");
  gemma.others["tokenizer.ggml.eos_token_ids"] = {2, 106};
  const Tokenizer tokenizer = Tokenizer::load(gemma.write());
  EXPECT_EQ(tokenizer.encode(text), Tokenizer::load(gemma.source).encode(text));
  EXPECT_THAT(tokenizer.stop_tokens(), ::testing::Contains(106));
}

TEST(GgufKeys, MaySayThatAttentionIsCausal) {
  OllamaBlob blob("gguf/ministral3.gguf");
  blob.patch(R"({"attention.causal": true})");
  EXPECT_TRUE(blob.has_same_logits());
  blob.patch(R"({"attention.causal": false})");
  EXPECT_THAT([&] { blob.spec(); }, FailsWith("attention.causal"));
}

}  // namespace
}  // namespace bitlens::testing
