#include "bitlens/text.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/text/printable.h"
#include "base/text/utf8.h"
#include "support/errors.h"
#include "support/files.h"

namespace bitlens::testing {
namespace {

using namespace std::string_literals;

/// Code units of any width, in either byte order.
template <class Unit>
std::string bytes_of_units(const std::basic_string<Unit>& units, bool is_big_endian) {
  std::string bytes;
  for (const Unit unit : units) {
    for (size_t byte = 0; byte < sizeof unit; ++byte)
      bytes += static_cast<char>(unit >> 8 * (is_big_endian ? sizeof unit - 1 - byte : byte));
  }
  return bytes;
}

std::vector<std::string> lines_of_bytes(const std::string& bytes) {
  const TemporaryFolder folder;
  TextLines lines(folder.write("corpus.txt", bytes));
  std::vector<std::string> all;
  while (const std::optional<std::string> line = lines.next()) all.push_back(*line);
  return all;
}

TEST(Utf8, IsRepairedAsTheUnicodeStandardShows) {
  // The examples of its section 3.9, with "?" for U+FFFD.
  const auto repaired = [](std::string_view bytes) {
    std::string text = repair_utf8(bytes);
    while (text.find("\uFFFD") != std::string::npos) text.replace(text.find("\uFFFD"), 3, "?");
    return text;
  };
  EXPECT_EQ(repaired("\xC0\xAF\xE0\x80\xBF\xF0\x81\x82\x41"), "????????A");
  EXPECT_EQ(repaired("\xED\xA0\x80\xED\xBF\xBF\xED\xAF\x41"), "????????A");
  EXPECT_EQ(repaired("\xF4\x91\x92\x93\xFF\x41\x80\xBF\x42"), "?????A??B");
  EXPECT_EQ(repaired("\xE1\x80\xE2\xF0\x91\x92\xF1\xBF\x41"), "????A");
  EXPECT_EQ(repaired("\u00e9\U0001F600\xF0\x9F"), "\u00e9\U0001F600?");
}

TEST(Utf8, IsUnfinishedOnlyIfItCanBeFinished) {
  for (const std::string start : {"\xC2", "\xE0", "\xED", "\xF0\x90", "\xF4", "\xF4\x8F\xBF"})
    EXPECT_EQ(unfinished_utf8_size("a" + start), start.size());
  for (const char* end : {"", "a", "\u00e9", "\x80", "\xC0", "\xE0\x80", "\xED\xA0", "\xF4\x90"})
    EXPECT_EQ(unfinished_utf8_size(end), 0);
}

TEST(Utf8, IsReadFromEitherEnd) {
  EXPECT_EQ(first_character("\U0001F600a").code, 0x1F600);
  EXPECT_EQ(last_character("a\U0001F600").code, 0x1F600);
  EXPECT_TRUE(first_character("\uFFFD").is_valid());
  EXPECT_FALSE(first_character("\xE2\x82").is_valid());
  EXPECT_EQ(last_character("\u00e9\x80").bytes, "\x80");
}

TEST(Printable, EscapesControlCodesAndAllThatIsNotUtf8) {
  EXPECT_EQ(printable("\u00e9\t\uFFFD\r\n"), "\u00e9\t\uFFFD\n");
  EXPECT_EQ(printable("\x1b\x7f\xC2\x9B\r."), R"(\x1b\x7f\xc2\x9b\x0d.)");
  EXPECT_EQ(printable("\xED\xA0\x80\xF4\x90\x80\x80"), R"(\xed\xa0\x80\xf4\x90\x80\x80)");
}

TEST(Text, FollowsItsByteOrderMarkAcrossChunks) {
  // An odd count of units in each repeat, so that chunks end at every place in a character.
  std::string text;
  std::u16string utf16 = u"\uFEFF";
  std::u32string utf32 = U"\uFEFF";
  for (int repeat = 0; repeat < 70'000; ++repeat) {
    text += "\u4f60\U0001F600";
    utf16 += u"\u4f60\U0001F600";
    utf32 += U"\u4f60\U0001F600";
  }
  const TemporaryFolder folder;
  for (const std::string& bytes :
       {text, "\uFEFF" + text, bytes_of_units(utf16, false), bytes_of_units(utf16, true),
        bytes_of_units(utf32, false), bytes_of_units(utf32, true)}) {
    EXPECT_TRUE(decode_text(bytes) == text);
    EXPECT_TRUE(read_text(folder.write("text", bytes)) == text);
    EXPECT_TRUE(lines_of_bytes(bytes) == std::vector{text});
  }
  EXPECT_EQ(decode_text(""), "");
  EXPECT_EQ(decode_text("\uFEFFa\0\r\n"s), "a\0\r\n"s);
}

TEST(Text, ThatIsNotUnicodeIsRefusedWithItsPlace) {
  const TemporaryFolder folder;
  const auto reading = [&](const std::string& bytes) {
    return [path = folder.write("notes.txt", bytes)] { read_text(path); };
  };
  const std::string long_start(100'000, 'a');
  EXPECT_THAT(reading("caf\xE9 au lait"), FailsWith("notes.txt", "not UTF-8", "byte 3"));
  EXPECT_THAT(reading(long_start + "\xE2\x82"), FailsWith("not UTF-8", "byte 100000"));
  EXPECT_THAT(reading("H\0i\0"s), FailsWith("NUL at byte 1", "no byte-order mark"));
  EXPECT_THAT(reading("\uFEFFa\xFF"), FailsWith("invalid UTF-8 at byte 4"));
  EXPECT_THAT(reading("\xFF\xFEh\0i"s), FailsWith("invalid UTF-16 at byte 4"));
  EXPECT_THAT(reading("\xFF\xFE\0\xDCh\0"s), FailsWith("invalid UTF-16 at byte 2"));
  EXPECT_THAT(reading("\0\0\xFE\xFF\0\x11\0\0"s), FailsWith("invalid UTF-32 at byte 4"));
  EXPECT_THAT([&] { read_text(folder.path() / "absent"); }, FailsWith("absent", "No such file"));
  EXPECT_THAT([&] { read_text(folder.path()); }, FailsWith("cannot read", "directory"));
}

TEST(TextLines, EndAsInPythonsTextMode) {
  using Lines = std::vector<std::string>;
  EXPECT_EQ(lines_of_bytes(""), Lines());
  EXPECT_EQ(lines_of_bytes("a\r\n"), Lines{"a"});
  EXPECT_EQ(lines_of_bytes("a\n\nb\r\n\rc\rd"), (Lines{"a", "", "b", "", "c", "d"}));
  // Three bytes a line, so that some chunk ends between a CR and its LF.
  std::string many;
  for (int line = 0; line < 70'000; ++line) many += "a\r\n";
  EXPECT_TRUE(lines_of_bytes(many) == Lines(70'000, "a"));
}

}  // namespace
}  // namespace bitlens::testing
