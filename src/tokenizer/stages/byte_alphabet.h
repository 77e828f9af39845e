#pragma once

#include <optional>
#include <string>
#include <string_view>

// Byte-level vocabularies spell each byte as one printable character: printable Latin-1 as itself,
// and the other 68 bytes, in order, as U+0100 onwards. A space is "Ġ".

namespace bitlens {

/// Spells any bytes in the alphabet.
std::string to_byte_alphabet(std::string_view bytes);

/// The bytes that `spelling` stands for, or nothing if it has a character outside the alphabet.
std::optional<std::string> from_byte_alphabet(std::string_view spelling);

}  // namespace bitlens
