// Multiplies a vector of ones by one tensor of any checkpoint, such as a diffusion model's GGUF.
// Usage: multiply FILE TENSOR [--transposed]

#include <bitlens/bitlens.h>

#include <iostream>

int main(int argc, char** argv) {
  const bool is_transposed = argc == 4 && std::string_view(argv[3]) == "--transposed";
  if (argc != 3 && !is_transposed) {
    std::cerr << "usage: multiply FILE TENSOR [--transposed]\n";
    return 2;
  }
  try {
    const bitlens::TensorFile file(argv[1]);
    const bitlens::QuantizedMatrix matrix = file.matrix(
        argv[2], is_transposed ? bitlens::Orientation::in_out : bitlens::Orientation::out_in);
    std::cerr << matrix.encoding() << ": " << matrix.inputs() << " in, " << matrix.outputs()
              << " out, " << matrix.resident_bytes() << " bytes\n";

    const std::vector<float> ones(matrix.inputs(), 1.0F);
    for (const float sum : matrix.multiply(ones)) std::cout << sum << '\n';
  } catch (const bitlens::Error& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
