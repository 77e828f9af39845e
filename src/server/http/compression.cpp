#include "server/http/compression.h"

#include <brotli/decode.h>
#include <fmt/format.h>
#include <zlib.h>

#include <array>
#include <functional>
#include <memory>

namespace bitlens::server {
namespace {

/// Each passes pieces of the output to `keep`, and returns whether the input was whole.
using Keep = std::function<void(const uint8_t* piece, size_t size)>;

bool decode_zlib(std::string& body, const Keep& keep) {
  constexpr int kWithEitherHeader = MAX_WBITS + 32;
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(body.data()),
                  .avail_in = static_cast<uInt>(body.size())};
  int status = inflateInit2(&stream, kWithEitherHeader);
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> ender(&stream, inflateEnd);
  for (std::array<uint8_t, 1 << 14> piece{}; status == Z_OK;) {
    stream.next_out = piece.data();
    stream.avail_out = piece.size();
    status = inflate(&stream, Z_NO_FLUSH);
    keep(piece.data(), piece.size() - stream.avail_out);
  }
  return status == Z_STREAM_END;
}

bool decode_brotli(std::string& body, const Keep& keep) {
  const std::unique_ptr<BrotliDecoderState, decltype(&BrotliDecoderDestroyInstance)> state(
      BrotliDecoderCreateInstance(nullptr, nullptr, nullptr), BrotliDecoderDestroyInstance);
  const auto* input = reinterpret_cast<const uint8_t*>(body.data());
  size_t left = body.size();
  BrotliDecoderResult status = BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT;
  for (std::array<uint8_t, 1 << 14> piece{};
       state && status == BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT;) {
    uint8_t* output = piece.data();
    size_t room = piece.size();
    status = BrotliDecoderDecompressStream(state.get(), &left, &input, &room, &output, nullptr);
    keep(piece.data(), piece.size() - room);
  }
  return status == BROTLI_DECODER_RESULT_SUCCESS;
}

}  // namespace

ApiError body_too_long(uint64_t most_bytes) {
  return {413, fmt::format("the body is longer than {} bytes", most_bytes), "",
          "request_too_large"};
}

std::string decompress(std::string body, std::string_view encoding, uint64_t most_bytes) {
  if (encoding.empty() || encoding == "identity") return body;
  if (encoding != "gzip" && encoding != "deflate" && encoding != "br")
    throw ApiError(415, fmt::format("expected a body in gzip, deflate or br, found {}", encoding));
  std::string plain;
  const auto keep = [&](const uint8_t* piece, size_t size) {
    if (plain.size() + size > most_bytes) throw body_too_long(most_bytes);
    plain.append(reinterpret_cast<const char*>(piece), size);
  };
  if (!(encoding == "br" ? decode_brotli : decode_zlib)(body, keep))
    throw ApiError(400, fmt::format("the body is not valid {}", encoding));
  return plain;
}

}  // namespace bitlens::server
