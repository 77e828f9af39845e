// What a projection of per-head inputs costs, at the sizes of a 7B model: memory beyond its input
// and output, multiply-adds and time, each beside an ordinary projection's.

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/projector.h"
#include "encodings/ggml_types.h"
#include "encodings/mlx_affine.h"
#include "support/matrices.h"

namespace bitlens::testing {
namespace {

constexpr int64_t kHeads = 32;
constexpr int64_t kWidth = 4096;
constexpr int64_t kPositions = 2048;

struct Cost {
  double mebibytes;
  uint64_t multiply_adds;
  double seconds;
};

/// The pages that this process has touched, which only ever grow while scratch memory is held.
double touched_mebibytes() {
  std::FILE* file = std::fopen("/proc/self/statm", "r");
  long size = 0;
  long resident = 0;
  if (file == nullptr || std::fscanf(file, "%ld %ld", &size, &resident) != 2)
    throw std::runtime_error("this benchmark reads /proc/self/statm, which only Linux has");
  std::fclose(file);
  return static_cast<double>(resident * sysconf(_SC_PAGESIZE)) / (1 << 20);
}

/// A new projector has no scratch memory yet, and keeps all that it takes.
Cost measure(const Projection& projection, Math math) {
  cpu::Workers workers{cpu::best_kernels(), ThreadPool(0)};
  cpu::Projector projector(workers, math);
  const double before = touched_mebibytes();
  const auto start = std::chrono::steady_clock::now();
  projector.run(projection);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return {touched_mebibytes() - before, projector.multiply_adds(), time.count()};
}

void compare_projections() {
  const auto backend = open_backend({});
  std::mt19937 random;
  const OwnedTensor input(*backend, DType::f32, kPositions, kWidth,
                          random_values(random, kPositions * kWidth));
  const OwnedTensor output(*backend, DType::f32, kPositions, kWidth);
  const OwnedTensor copies(*backend, DType::f32, kPositions * kHeads, kWidth);
  backend->repeat_rows(input, copies);
  backend->copy(input, output);

  const auto q4_k = std::ranges::find(ggml_types(), std::string_view("Q4_K"), &GgmlType::name);
  const std::pair<const char*, Layout> layouts[] = {
      {"Q4_K", q4_k->layout},
      {"affine_4", mlx_affine_layout(4, 64, DType::bf16)},
      {"codebook",
       {.kind = Layout::Kind::codebook, .bits = 4, .group = 64, .codebook = {-1, 0.3F}}}};
  fmt::print(
      "| Weights | Math | MiB, split | MiB, ordinary | Multiply-adds, split / ordinary | "
      "Seconds, split | Seconds, ordinary |\n|---|---|--:|--:|--:|--:|--:|\n");
  for (const auto& [name, layout] : layouts) {
    const auto matrix = backend->load(std::make_shared<RandomMatrix>(layout, kWidth, kWidth, 1));
    const Plane plane{matrix.get(), nullptr, output};
    const Norm norm{.epsilon = 1e-5F};
    for (const Math math : {Math::exact, Math::fast}) {
      const Cost split =
          measure({.input = copies, .norm = &norm, .planes = {&plane, 1}, .heads = kHeads}, math);
      const Cost plain = measure({.input = input, .norm = &norm, .planes = {&plane, 1}}, math);
      fmt::print("| {} | {} | {:.1f} | {:.1f} | {} / {} | {:.2f} | {:.2f} |\n", name,
                 to_string(math), split.mebibytes, plain.mebibytes, split.multiply_adds,
                 plain.multiply_adds, split.seconds, plain.seconds);
    }
  }
}

}  // namespace
}  // namespace bitlens::testing

int main() {
  try {
    bitlens::testing::compare_projections();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
