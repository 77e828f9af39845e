#include "base/error.h"
#include "encodings/ggml/block_type.h"
#include "encodings/ggml/legacy.h"

namespace bitlens {
namespace {

using ggml::block_type;
using ggml::LegacyBlock;

constexpr std::array kGgjt1Types = {
    block_type<LegacyBlock<uint32_t, 4, false, true>>(2, "Q4_0_v1"),
    block_type<LegacyBlock<uint32_t, 4, true, true>>(3, "Q4_1_v1"),
    block_type<LegacyBlock<uint16_t, 5, false, true>>(6, "Q5_0_v1"),
    block_type<LegacyBlock<uint16_t, 5, true, true>>(7, "Q5_1_v1"),
    block_type<LegacyBlock<uint32_t, 8, false, true>>(8, "Q8_0_v1"),
};

constexpr std::array kGgjt2Types = {
    block_type<LegacyBlock<uint32_t, 4, false, false>>(2, "Q4_0_v2"),
    block_type<LegacyBlock<uint32_t, 4, true, false>>(3, "Q4_1_v2"),
    kGgjt1Types.back(),
};

}  // namespace

const GgmlType& find_legacy_ggml_type(uint32_t id, int ggjt_version) {
  constexpr uint32_t kQ51 = 7;
  if (id == 4 || id == 5)
    fail("unsupported encoding: Q4_{}, which ggml dropped in May 2023", id - 2);
  if (ggjt_version >= 3) return find_ggml_type(id);
  for (const GgmlType& type :
       ggjt_version == 2 ? std::span<const GgmlType>(kGgjt2Types) : kGgjt1Types) {
    if (type.id == id) return type;
  }
  if (id > kQ51) fail("unsupported encoding: ggml type {}, which is newer than this file", id);
  return find_ggml_type(id);
}

}  // namespace bitlens
