// Compares every fixture with what the `tokenizers` and `sentencepiece` libraries give.

#include <gtest/gtest.h>
#include <pthread.h>

#include <algorithm>
#include <functional>
#include <future>
#include <nlohmann/json.hpp>

#include "base/text/json.h"
#include "bitlens/tokenizer.h"
#include "support/files.h"

namespace bitlens::testing {
namespace {

using Ids = std::vector<Token>;

constexpr EncodeOptions kAsPlainText{.add_special = false, .parse_special = false};

const Json& answers() {
  static const Json kAnswers = read_json_object(fixture("tokenizer/answers.json"));
  return kAnswers;
}

/// The fixtures whose answers have `key`.
std::vector<std::string> fixtures_with(const std::string& key) {
  std::vector<std::string> names;
  for (const auto& entry : answers().at("of").items()) {
    if (entry.value().contains(key)) names.push_back(entry.key());
  }
  return names;
}

std::string fixture_test_name(const ::testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::ranges::replace_if(
      name, [](char c) { return c == '-' || c == '.'; }, '_');
  return name;
}

Ids run_on_small_stack(const std::function<Ids()>& work) {
  using Task = std::packaged_task<Ids()>;
  Task task(work);
  std::future<Ids> result = task.get_future();
  const auto run = [](void* argument) -> void* {
    (*static_cast<Task*>(argument))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  EXPECT_EQ(pthread_attr_setstacksize(&attributes, size_t{256} << 10), 0);
  pthread_t thread{};
  const int status = pthread_create(&thread, &attributes, run, &task);
  pthread_attr_destroy(&attributes);
  if (status != 0) throw std::runtime_error("cannot start a thread");
  pthread_join(thread, nullptr);
  return result.get();
}

class EveryTokenizer : public ::testing::TestWithParam<std::string> {
 protected:
  const Tokenizer tokenizer = Tokenizer::load(fixture("tokenizer/" + GetParam()));
  const Json& expected = answers().at("of").at(GetParam());
  const std::vector<std::string> texts = answers().at("texts").get<std::vector<std::string>>();
};

TEST_P(EveryTokenizer, EncodesPlainTextAsTheReference) {
  for (size_t i = 0; i < texts.size(); ++i) {
    EXPECT_EQ(tokenizer.encode(texts[i], kAsPlainText), expected.at("plain").at(i).get<Ids>())
        << texts[i];
  }
}

TEST_P(EveryTokenizer, EncodesLongRunsOnASmallStack) {
  for (const char* character : {"a", " "}) {
    const std::string text(answers().at("run_length").get<size_t>(), *character);
    Ids ids;
    for (const Json& run : expected.at("runs").at(character)) {
      ids.insert(ids.end(), run.at(1).get<size_t>(), run.at(0).get<Token>());
    }
    EXPECT_EQ(run_on_small_stack([&] { return tokenizer.encode(text, kAsPlainText); }), ids)
        << "a run of '" << character << "'";
  }
}

TEST_P(EveryTokenizer, StreamsWhatItDecodes) {
  for (const std::string& text : texts) {
    const Ids ids = tokenizer.encode(text);
    TextStream stream(tokenizer, true);
    std::string streamed;
    for (const Token token : ids) streamed += stream.push(token);
    EXPECT_EQ(streamed + stream.finish(), tokenizer.decode(ids));
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, EveryTokenizer, ::testing::ValuesIn(fixtures_with("plain")),
                         fixture_test_name);

/// SentencePiece itself never reads a control token from text, so it has no answers for these.
class ParsingTokenizer : public EveryTokenizer {};

TEST_P(ParsingTokenizer, ReadsControlTokensAndDecodesAsTheReference) {
  EXPECT_EQ(tokenizer.encode(""), expected.at("opening").get<Ids>());
  for (size_t i = 0; i < texts.size(); ++i) {
    EXPECT_EQ(tokenizer.encode(texts[i], {.add_special = false}),
              expected.at("parsed").at(i).get<Ids>())
        << texts[i];
    EXPECT_EQ(tokenizer.decode(expected.at("parsed").at(i).get<Ids>()),
              expected.at("decoded").at(i).get<std::string>());
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, ParsingTokenizer, ::testing::ValuesIn(fixtures_with("parsed")),
                         fixture_test_name);

}  // namespace
}  // namespace bitlens::testing
