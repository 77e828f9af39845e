#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "checkpoint/raw_checkpoint.h"
#include "families/gguf/reading.h"
#include "families/gguf/writing.h"
#include "families/registry.h"

namespace bitlens::testing {
namespace {

ModelSpec small_model_of(const Family& family) {
  ModelSpec spec = family.describe(Config::parse(R"({
    "vocab_size": 64, "hidden_size": 128, "intermediate_size": 64, "num_hidden_layers": 5,
    "num_attention_heads": 4, "num_key_value_heads": 4, "head_dim": 32, "sliding_window": 48,
    "max_position_embeddings": 48, "num_experts": 4, "num_experts_per_tok": 2,
    "top_k_experts": 2})"));
  spec.family = family.name;
  return spec;
}

/// The settings of a GGUF file that has the keys of `spec`, and no tensors.
Config settings_after_gguf(const ModelSpec& spec) {
  RawCheckpoint raw{.naming = Checkpoint::Naming::gguf};
  for (const auto& entry : describe_in_gguf(spec).metadata) {
    const auto store = [&]<class Value>(const Value& value) {
      if constexpr (!std::is_same_v<Value, std::monostate>) raw.metadata[entry.first] = value;
    };
    std::visit(store, entry.second);
  }
  return translate_gguf(std::move(raw)).config;
}

TEST(GgufKeys, OfEveryFamilyAreReadAsTheyWereWritten) {
  for (const Family& family : families()) {
    if (!family.is_writable) continue;
    SCOPED_TRACE(family.name);
    const Config config = settings_after_gguf(small_model_of(family));
    EXPECT_THAT(config.texts("unknown_settings"), ::testing::IsEmpty());
    EXPECT_EQ(config.size("hidden_size"), 128);
    EXPECT_EQ(config.size("num_hidden_layers"), 5);
    EXPECT_EQ(config.size("max_position_embeddings"), 48);
  }
}

TEST(GgufArchitectures, HaveOneOwnerEach) {
  for (const Family& family : families()) {
    EXPECT_EQ(find_gguf_family(family.gguf_architecture()), &family) << family.name;
  }
}

TEST(GgufArchitectures, ThatFamiliesShareAreToldApartByTheirSettings) {
  for (const char* name : {"llama", "mistral", "mixtral"})
    EXPECT_EQ(settings_after_gguf(small_model_of(family_named(name))).text("model_type"), name);
}

}  // namespace
}  // namespace bitlens::testing
