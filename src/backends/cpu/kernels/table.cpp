#include "backends/cpu/kernels/declarations.h"

namespace bitlens::cpu::BITLENS_ISA {

extern const Kernels kKernels = {
    .name = BITLENS_ISA_NAME,
    .multiplies_pairs = kHasPairs,
    .copy = copy,
    .add = add,
    .measure_norm = measure_norm,
    .normalize = normalize,
    .activate = activate,
    .rotate = rotate,
    .scale = scale,
    .softmax = softmax,
    .convolve = convolve,
    .scan = scan,
    .prepare = prepare,
    .multiply_integers = multiply_integers,
    .multiply_decoded = multiply_decoded,
    .multiply_floats = multiply_floats,
    .finish = finish,
    .spin_bytes = spin_bytes,
    .spin_floats = spin_floats,
    .stream = stream,
};

}  // namespace bitlens::cpu::BITLENS_ISA
