#include "base/files.h"
#include "base/text/json_field.h"
#include "base/text/mmproj_names.h"
#include "bitlens/quantize.h"
#include "bitlens/vision.h"
#include "model/requests.h"
#include "support/errors.h"

namespace bitlens::testing {
namespace {

/// A model that sees, with the prompt of its case and two pictures.
struct Seeing {
  Seeing(const std::string& name, LoadOptions options, const std::filesystem::path& path)
      : model(Model::load(path, exactly(std::move(options)))),
        vision(model),
        images({vision.prepare(Image::load(fixture("images/wide.png"))),
                vision.prepare(Image::load(fixture("images/tall.png")))}),
        text(read_json_file(fixture(name) / "case.json")["prompt"].string()),
        tokens(model.tokenizer().encode(vision.expand(text, images))),
        tiles(vision.place(tokens, images)) {}
  explicit Seeing(const std::string& name, LoadOptions options = {})
      : Seeing(name, std::move(options), Case(name).model) {}

  static LoadOptions exactly(LoadOptions options) {
    options.dtype = DType::f32;
    options.math = Math::exact;
    return options;
  }

  Logits logits(Session& session) const {
    Logits all;
    session.feed_with_images(tokens, tiles, [&](int64_t /*position*/, std::span<const float> row) {
      all.insert(all.end(), row.begin(), row.end());
    });
    return all;
  }
  Logits logits() const {
    Session session(model);
    return logits(session);
  }

  /// The tiles, with one pixel of the last changed.
  std::vector<ImageTile> other_tiles() const {
    std::vector<ImageTile> other = tiles;
    Image changed = *other.back().pixels;
    changed.pixels.back() ^= 0x80;
    other.back().pixels = std::make_shared<const Image>(std::move(changed));
    return other;
  }

  Model model;
  Vision vision;
  std::vector<PreparedImage> images;
  std::string text;
  std::vector<Token> tokens;
  std::vector<ImageTile> tiles;
};

class Pictures : public ::testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Each, Pictures, ::testing::Values("images/gemma3", "images/qwen3-vl"));

TEST_P(Pictures, GiveTheLogitsOfTransformersAtAnyBatchSize) {
  const Case pinned(GetParam());
  const Seeing seeing(GetParam());
  ASSERT_EQ(seeing.tokens, pinned.tokens);
  const Logits found = seeing.logits();
  EXPECT_LT(worst_error(found, pinned.logits, pinned.tokens.size()), 1e-4);
  for (const int64_t size : {1, 4, 11})
    EXPECT_EQ(Seeing(GetParam(), {.batch_size = size}).logits(), found) << size;
}

TEST_P(Pictures, OfferTheTowersPointsInOrderAndReadingChangesNothing) {
  const Seeing seeing(GetParam());
  const HookOptions options{.attn_result = true};
  Session session(seeing.model, options);
  std::vector<std::string> called;
  for (const std::string& name : seeing.vision.hook_names(options)) {
    session.add_hook(
        name, [&](const Activation& found) { called.emplace_back(found.name); }, Access::read);
  }
  EXPECT_EQ(seeing.logits(session), seeing.logits());
  EXPECT_EQ(called, seeing.vision.hook_names(options));
}

TEST_P(Pictures, ThatAHookHasEditedAreNotRemembered) {
  const Seeing seeing(GetParam());
  Session session(seeing.model);
  session.add_hook("vision.blocks.0.hook_mlp_out",
                   [](Activation& found) { std::ranges::fill(found.values, 0); });
  const Logits edited = seeing.logits(session);
  const Logits plain = seeing.logits();
  EXPECT_GT(worst_error(edited, plain, seeing.tokens.size()), 0.01);
  EXPECT_EQ(plain, Seeing(GetParam()).logits());
}

TEST_P(Pictures, AreNeverCut) {
  const Seeing seeing(GetParam());
  const int64_t inside = seeing.tiles[1].first + 1;
  Session session(seeing.model);
  EXPECT_THAT(
      [&] { session.feed_with_images(std::span(seeing.tokens).first(inside), seeing.tiles); },
      FailsWith("run together"));
  const Logits all = seeing.logits(session);
  EXPECT_THAT([&] { session.truncate(inside); }, FailsWith("stand for a picture"));
  session.truncate(inside - 1);
  const auto last =
      session.feed_with_images(std::span(seeing.tokens).subspan(inside - 1), seeing.tiles);
  EXPECT_TRUE(std::ranges::equal(last, std::span(all).last(last.size())));
}

TEST_P(Pictures, AreToldApartByASessionAndByThePrefixCache) {
  const Seeing seeing(GetParam(), {.batch_size = 5});
  Scheduler scheduler(seeing.model, {.draft = {.lookup = true}});
  Session session(seeing.model);
  Request request = request_for(seeing.tokens, 6);
  request.options.boundaries = {seeing.tiles[1].first, seeing.tiles[1].first + 2};
  const int64_t all = std::ssize(seeing.tokens) - 1;
  std::vector<std::vector<double>> logprobs;
  for (const auto& [tiles, reused] :
       {std::pair(seeing.tiles, int64_t{0}), std::pair(seeing.other_tiles(), seeing.tiles[1].first),
        std::pair(seeing.other_tiles(), all)}) {
    request.options.tiles = tiles;
    const Answer answer = ask(scheduler, request);
    EXPECT_EQ(answer.reused_tokens, reused);
    Scheduler cold(seeing.model);
    EXPECT_EQ(answer.logprobs, ask(cold, request).logprobs);
    const Generation again = generate(session, request.prompt, request.options);
    EXPECT_EQ(again.reused_tokens, reused);
    EXPECT_EQ(again.tokens, answer.tokens);
    logprobs.push_back(answer.logprobs);
  }
  EXPECT_NE(logprobs[0], logprobs[1]);
}

TEST_P(Pictures, SurviveQuantizing) {
  const Case pinned(GetParam());
  const TemporaryFolder folder;
  const QuantizeResult result = quantize_checkpoint(pinned.model, "q8_0", folder.path() / "a.gguf");
  EXPECT_EQ(result.mmproj, folder.path() / "mmproj-a.gguf");
  const Logits in_memory = Seeing(GetParam(), {.quantize = "q8_0"}).logits();
  EXPECT_LT(
      worst_error(Seeing(GetParam(), {}, folder.path()).logits(), in_memory, pinned.tokens.size()),
      1e-4);
  EXPECT_THAT([&] { quantize_checkpoint(pinned.model, "q8_0", folder.path() / "a"); },
              FailsWith("mmproj-a.gguf exists"));

  for (const std::string recipe : {"affine_8,group=32", "nf4"}) {
    quantize_checkpoint(pinned.model, recipe, folder.path() / recipe);
    EXPECT_LT(worst_error(Seeing(GetParam(), {}, folder.path() / recipe).logits(),
                          Seeing(GetParam(), {.quantize = recipe}).logits(), pinned.tokens.size()),
              1e-4)
        << recipe;
  }
}

TEST(Vision, CapsAPicturesTokensOrSaysWhatItNeeds) {
  for (const ImageTile& tile : Seeing("images/qwen3-vl", {.image_tokens = 4}).tiles)
    EXPECT_LE(tile.tokens(), 4);
  const Vision capped(Model::load(Case("images/qwen3-vl").model, {.image_tokens = 4}));
  EXPECT_EQ(capped.prepare({400, 8, std::vector<uint8_t>(9600)}).tokens(), 4);
  EXPECT_THAT([] { Seeing("images/gemma3", {.image_tokens = 4}); }, FailsWith("needs 9 tokens"));
}

TEST(Vision, RefusesWhatDoesNotFit) {
  const Seeing seeing("images/qwen3-vl");
  EXPECT_THAT([&] { seeing.vision.expand("no marker", seeing.images); }, FailsWith("2 pictures"));
  EXPECT_THAT([&] { seeing.vision.place(seeing.tokens, {}); }, FailsWith("<|image_pad|>"));
  EXPECT_THAT([&] { seeing.vision.prepare({2, 2, {0}}); }, FailsWith("found 1 bytes"));
  std::vector<ImageTile> tiles = seeing.tiles;
  ++tiles[0].rows;
  EXPECT_THAT([&] { Session(seeing.model).feed_with_images(seeing.tokens, tiles); },
              FailsWith("not prepared for this model"));
  EXPECT_THAT([] { Vision(Model::load(Case("qwen2-mlx-8bit").model)); }, FailsWith("only text"));
  EXPECT_THAT([] { Vision(Model::load(Case("llama-gguf-q4-k-m").model)); }, FailsWith("--mmproj"));
}

TEST(Vision, RefusesTheMmprojOfAnotherFamily) {
  const TemporaryFolder folder;
  const std::filesystem::path mmproj =
      quantize_checkpoint(Case("images/gemma3").model, "q8_0", folder.path() / "a.gguf").mmproj;
  EXPECT_THAT([&] { Model::load(Case("images/qwen3-vl").model, {.mmproj = mmproj}); },
              FailsWith("mmproj of a gemma3 model"));
}

TEST(Vision, NeverTakesTheTowerOfFilesThatHaveChanged) {
  const EditableModel copy{Case("images/qwen3-vl")};
  const Vision vision(Model::load(copy.path()));
  const std::filesystem::path weights = copy.path() / "model.safetensors";
  last_write_time(weights, last_write_time(weights) + std::chrono::seconds(1));
  EXPECT_THAT([&] { vision.prepare(Image::load(fixture("images/wide.png"))); },
              FailsWith("has changed"));
}

TEST(Images, ThatAreCutOffAnywhereAreRefused) {
  for (const char* name : {"images/wide.png", "images/wide.jpg"}) {
    const std::string bytes = read_file(fixture(name));
    EXPECT_EQ(Image::decode(bytes).width, 53);
    for (size_t size = 0; size < bytes.size(); size += 7)
      EXPECT_THROW(Image::decode(bytes.substr(0, size)), Error) << name << size;
  }
}

TEST(Mmproj, IsChosenByItsName) {
  const auto choose = [](const char* model, const std::vector<std::string>& files) {
    return choose_mmproj(model, files);
  };
  EXPECT_EQ(choose("a-4b-Q4_0.gguf",
                   {"a-4b-Q4_0.gguf", "mmproj-BF16.gguf", "mmproj-F16.gguf", "mmproj-F32.gguf"}),
            "mmproj-F16.gguf");
  EXPECT_EQ(choose("x/a-4b-Q4_0.gguf", {"x/mmproj-model-f16.gguf", "x/mmproj-A-4B-Q8_0.gguf"}),
            "x/mmproj-A-4B-Q8_0.gguf");
  EXPECT_EQ(choose("a-4b-Q4_0.gguf", {"mmproj-model-f16-12B.gguf", "mmproj-model-fp16-4B.gguf"}),
            "mmproj-model-fp16-4B.gguf");
  EXPECT_EQ(choose("a-4b.Q4_0.gguf", {"a-4b.mmproj-f16.gguf"}), "a-4b.mmproj-f16.gguf");
  EXPECT_EQ(choose("a-4b-Q4_0.gguf", {"mmproj-a-12b-f16.gguf", "mmproj-meda-4b-f16.gguf"}), "");
}

}  // namespace
}  // namespace bitlens::testing
