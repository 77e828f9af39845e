#include <gtest/gtest.h>

#include <string>

#include "base/text/json_field.h"
#include "support/errors.h"
#include "support/files.h"

namespace bitlens::testing {
namespace {

TEST(JsonField, ReadsEachType) {
  const JsonField root = JsonField::parse(
      R"({"a": [{"b": "c"}, -2, 0.5, true], "none": null, "twice": 1, "twice": 2, "ids": [1, 2]})");
  EXPECT_EQ(root["a"].element(0)["b"].string(), "c");
  EXPECT_EQ(root["a"].element(1).integer(), -2);
  EXPECT_EQ(root["a"].element(2).number(0, 1), 0.5);
  EXPECT_TRUE(root["a"].element(3).boolean_or(false));
  EXPECT_FALSE(root["a"].element(4).present());
  EXPECT_EQ(root["none"]["deeper"].integer(0, 9, 7), 7);
  EXPECT_EQ(root["twice"].integer(), 2);
  EXPECT_EQ(root["ids"].integers(1, 2), (std::vector<int64_t>{1, 2}));
  EXPECT_EQ(root.keys(), (std::vector<std::string>{"a", "ids", "twice"}));
}

TEST(JsonField, NamesThePathAndWhatWasExpectedAndFound) {
  const JsonField list = JsonField::parse(R"({"a": [{"b": 3}, 18446744073709551615]})")["a"];
  const JsonField three = list.element(0)["b"];
  EXPECT_THAT([&] { three.string(); }, FailsWith("a[0].b: expected a string, found 3"));
  EXPECT_THAT([&] { three["c"]; }, FailsWith("a[0].b: expected an object, found 3"));
  EXPECT_THAT([&] { three.integer(0, 2); }, FailsWith("a whole number from 0 to 2, found 3"));
  EXPECT_THAT([&] { list.element(1).integer(); }, FailsWith("a[1]", "18446744073709551615"));
  EXPECT_THAT([&] { list.element(2).number(); }, FailsWith("a[2]", "a number, found nothing"));
  EXPECT_THAT([&] { list.strings(); }, FailsWith("a list of strings", R"(found {"b":3})"));
}

TEST(TrackedObject, FindsTheFirstKeyThatNothingRead) {
  TrackedObject object(OrderedJsonField::parse(R"({"z": 1, "y": null, "x": 2, "w": 3})"));
  EXPECT_EQ(object.unread().at(0).path(), "z");
  EXPECT_EQ(object["z"].integer(), 1);
  EXPECT_EQ(object.unread().at(0).path(), "x");
  object.ignore({"x", "w"});
  EXPECT_TRUE(object.unread().empty());
}

TEST(JsonTexts, MayReachTheirLimitsButNotPassThem) {
  const auto nested = [](size_t depth) {
    return std::string(depth, '[') + std::string(depth, ']');
  };
  EXPECT_EQ(JsonField::parse(nested(128)).size(), 1);
  EXPECT_THAT([&] { JsonField::parse(nested(129)); }, FailsWith("nested more than 128"));

  std::string keys;
  for (int key = 1; key < 4096; ++key) keys += "\"" + std::to_string(key) + "\": 0,";
  EXPECT_EQ(OrderedJsonField::parse("{" + keys + R"("a": 0})").size(), 4096);
  const std::string too_many = "{" + keys + R"("a": 0, "b": 0})";
  EXPECT_THAT([&] { OrderedJsonField::parse(too_many); }, FailsWith("more than 4096 keys"));
  EXPECT_EQ(JsonField::parse(too_many).size(), 4097);
  EXPECT_THAT([] { JsonField::parse("{} {}"); }, FailsWith("invalid JSON"));
}

TEST(JsonFiles, MayHoldPythonsNonFiniteNumbers) {
  const TemporaryFolder folder;
  const JsonField root = read_json_file(
      folder.write("config.json", R"({"a": "\" NaN \\", "b": [-Infinity, Infinity, NaN]})"));
  EXPECT_EQ(root["a"].string(), R"(" NaN \)");
  EXPECT_EQ(root["b"].strings(), (std::vector<std::string_view>{"-Infinity", "Infinity", "NaN"}));
  EXPECT_FALSE(read_optional_json_file(folder.path() / "absent.json").present());
}

}  // namespace
}  // namespace bitlens::testing
