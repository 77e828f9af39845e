#include "backends/cpu/kernels/declarations.h"

namespace bitlens::cpu::BITLENS_ISA {

namespace rows = cpu::BITLENS_ROW_ISA;
namespace integers = cpu::BITLENS_INTEGER_ISA;
namespace floats = cpu::BITLENS_FLOAT_ISA;

extern const Kernels kKernels = {
    .name = BITLENS_ISA_NAME,
    .multiplies_pairs = kHasPairs,
    .copy = rows::copy,
    .add = rows::add,
    .measure_norm = rows::measure_norm,
    .normalize = rows::normalize,
    .activate = rows::activate,
    .rotate = rows::rotate,
    .scale = rows::scale,
    .softmax = rows::softmax,
    .convolve = rows::convolve,
    .scan = rows::scan,
    .linear_attention = rows::linear_attention,
    .quantize_group = rows::quantize_group,
    .decode_group = rows::decode_group,
    .multiply_keys = rows::multiply_keys,
    .multiply_values = rows::multiply_values,
    .prepare = integers::prepare,
    .multiply_integers = integers::multiply_integers,
    .decode_chunk = floats::decode_chunk,
    .multiply_decoded = floats::multiply_decoded,
    .multiply_floats = floats::multiply_floats,
    .finish = rows::finish,
    .spin_bytes = integers::spin_bytes,
    .spin_floats = integers::spin_floats,
    .stream = integers::stream,
};

}  // namespace bitlens::cpu::BITLENS_ISA
