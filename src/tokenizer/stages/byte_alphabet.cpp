#include "tokenizer/stages/byte_alphabet.h"

#include <array>

#include "base/text/utf8.h"

namespace bitlens {
namespace {

constexpr int kAlphabetEnd = 0x100 + 68;

struct ByteAlphabet {
  std::array<int, 256> code_point_of_byte{};
  std::array<int, kAlphabetEnd> byte_of_code_point{};  ///< -1 outside the alphabet.
};

constexpr ByteAlphabet make_byte_alphabet() {
  ByteAlphabet alphabet;
  alphabet.byte_of_code_point.fill(-1);
  int next_substitute = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte >= '!' && byte <= '~') || (byte >= 0xA1 && byte != 0xAD);
    const int code_point = printable ? byte : next_substitute++;
    alphabet.code_point_of_byte[byte] = code_point;
    alphabet.byte_of_code_point[code_point] = byte;
  }
  return alphabet;
}

constexpr ByteAlphabet kByteAlphabet = make_byte_alphabet();

}  // namespace

std::string to_byte_alphabet(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) {
    const int code_point = kByteAlphabet.code_point_of_byte[static_cast<unsigned char>(byte)];
    if (code_point < 0x80) {
      spelling += byte;
    } else {
      spelling += encode_character(code_point);
    }
  }
  return spelling;
}

std::optional<std::string> from_byte_alphabet(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const auto [character, code_point] = first_character(spelling);
    spelling.remove_prefix(character.size());
    if (code_point >= kAlphabetEnd) return std::nullopt;
    const int byte = kByteAlphabet.byte_of_code_point[code_point];
    if (byte < 0) return std::nullopt;
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace bitlens
