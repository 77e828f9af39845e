#include "tokenizer/stages/byte_alphabet.h"

#include <array>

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
      spelling += static_cast<char>(0xC0 | (code_point >> 6));
      spelling += static_cast<char>(0x80 | (code_point & 0x3F));
    }
  }
  return spelling;
}

std::optional<std::string> from_byte_alphabet(std::string_view spelling) {
  std::string bytes;
  for (size_t i = 0; i < spelling.size(); ++i) {
    int code_point = static_cast<unsigned char>(spelling[i]);
    if (code_point >= 0x80) {
      const bool two_bytes = (code_point & 0xE0) == 0xC0 && i + 1 < spelling.size();
      if (!two_bytes) return std::nullopt;
      code_point = ((code_point & 0x1F) << 6) | (static_cast<unsigned char>(spelling[++i]) & 0x3F);
    }
    if (code_point >= kAlphabetEnd) return std::nullopt;
    const int byte = kByteAlphabet.byte_of_code_point[code_point];
    if (byte < 0) return std::nullopt;
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace bitlens
