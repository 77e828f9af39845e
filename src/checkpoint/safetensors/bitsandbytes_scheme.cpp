// bitsandbytes keeps module M as M.weight (codes, labelled with any dtype) and side tensors
// M.weight.*. The logical shape is only in one of those, which holds JSON. An int8 module has M.SCB
// instead.

#include <bit>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/error.h"
#include "checkpoint/containers/shapes.h"
#include "checkpoint/safetensors/schemes.h"
#include "encodings/bnb_4bit.h"
#include "encodings/bnb_int8.h"

namespace bitlens {
namespace {

FileBytes take_array(const std::string& name, std::string_view dtype, int64_t count,
                     RawTensors& raw) {
  const RawTensor tensor = take_raw_tensor(name, raw);
  if (tensor.dtype != dtype || element_count(tensor.shape) != count) {
    fail("{}: expected {} [{}], found {} {}", name, dtype, count, tensor.dtype,
         shape_text(tensor.shape));
  }
  return tensor.bytes;
}

StoredMatrixPtr take_4bit_weight(const std::string& weight, const Config& state, RawTensors& raw) {
  const std::vector<double> shape = state.numbers("shape");
  const auto is_size = [](double size) { return size >= 1 && size <= 1 << 24; };
  if (shape.size() != 2 || !is_size(shape[0]) || !is_size(shape[1])) {
    fail("its quantization state does not give the shape of a matrix");
  }
  Bnb4BitParts parts{.rows = static_cast<int64_t>(shape[0]),
                     .columns = static_cast<int64_t>(shape[1]),
                     .type = state.text("quant_type"),
                     .block = static_cast<int>(state.size("blocksize"))};
  if (parts.block < 32 || !std::has_single_bit(static_cast<unsigned>(parts.block))) {
    fail("expected a block size that is a power of two from 32 up, found {}", parts.block);
  }
  const int64_t count = parts.rows * parts.columns;
  const RawTensor codes = take_raw_tensor(weight, raw);
  parts.codes = codes.bytes;
  if (static_cast<int64_t>(parts.codes.size()) != divide_up(count, 2)) {
    fail("it is declared quantized: expected {} bytes of codes for [{}, {}], found {} {}",
         divide_up(count, 2), parts.rows, parts.columns, codes.dtype, shape_text(codes.shape));
  }
  parts.codebook = take_array(weight + ".quant_map", "F32", 16, raw);

  const int64_t blocks = divide_up(count, parts.block);
  const bool is_nested = state.has("nested_blocksize");
  parts.scales = take_array(weight + ".absmax", is_nested ? "U8" : "F32", blocks, raw);
  if (is_nested) {
    const int64_t block = state.size("nested_blocksize");
    parts.nested = Bnb4BitParts::Nested{
        .block = block,
        .offset = static_cast<float>(state.number("nested_offset")),
        .scales = take_array(weight + ".nested_absmax", "F32", divide_up(blocks, block), raw),
        .codebook = take_array(weight + ".nested_quant_map", "F32", 256, raw)};
  }
  return bnb_4bit_matrix(std::move(parts));
}

StoredMatrixPtr take_int8_module(const std::string& module, RawTensors& raw) {
  if (raw.contains(module + ".weight_format")) {
    const auto format =
        static_cast<int>(*take_array(module + ".weight_format", "U8", 1, raw).data());
    if (format != 0) fail("unsupported encoding: int8 in the GPU tiling {}; expected rows", format);
  }
  const RawTensor codes = take_raw_tensor(module + ".weight", "I8", {-1, -1}, raw);
  return bnb_int8_matrix(codes.shape[0], codes.shape[1], codes.bytes,
                         take_array(module + ".SCB", "F32", codes.shape[0], raw));
}

}  // namespace

StoredMatrixPtr take_bitsandbytes_module(const std::string& module, const Config& /*settings*/,
                                         RawTensors& raw) {
  const std::string weight = module + ".weight";
  for (const char* type : {"nf4", "fp4"}) {
    const std::string state_name = weight + ".quant_state.bitsandbytes__" + type;
    if (raw.contains(state_name)) {
      const Config state(parse_json(take_raw_tensor(state_name, raw).bytes.text()));
      return take_4bit_weight(weight, state, raw);
    }
  }
  if (raw.contains(module + ".SCB") || raw.at(weight).dtype == "I8")
    return take_int8_module(module, raw);
  if (raw.contains(weight + ".absmax") || raw.at(weight).dtype == "U8") {
    fail("it is quantized, but {}.quant_state is missing", weight);
  }
  return nullptr;
}

}  // namespace bitlens
