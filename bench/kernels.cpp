// Times single operations of the CPU back end, at the sizes of a 1B model.
// BITLENS_ISA picks the kernels, and BITLENS_BENCH_THREADS the threads.

#include <benchmark/benchmark.h>

#include <cstdlib>
#include <string>

#include "encodings/ggml_types.h"
#include "encodings/mlx_affine.h"
#include "repeated_row.h"

namespace bitlens::testing {
namespace {

std::unique_ptr<Backend> backend_for(Math math) {
  const char* threads = std::getenv("BITLENS_BENCH_THREADS");
  return open_backend({.threads = threads != nullptr ? std::stoi(threads) : 0, .math = math});
}

void report_rate(benchmark::State& state, const char* name, int64_t per_iteration) {
  state.counters[name] = {static_cast<double>(per_iteration),
                          benchmark::Counter::kIsIterationInvariantRate};
}

void projection(benchmark::State& state, const Layout& layout, Math math) {
  constexpr int64_t kRows = 8192;
  constexpr int64_t kColumns = 2048;
  constexpr uint64_t kBeyondCaches = 256 << 20;
  const int64_t tokens = state.range(0);
  const auto backend = backend_for(math);
  const auto stored = std::make_shared<RepeatedRow>(layout, kRows, kColumns);
  std::vector<std::unique_ptr<Matrix>> matrices;
  do {
    matrices.push_back(backend->load(stored));
  } while (matrices.size() * matrices[0]->bytes() < kBeyondCaches);

  std::mt19937 random;
  const OwnedTensor input(*backend, DType::f32, tokens, kColumns,
                          random_values(random, tokens * kColumns));
  const OwnedTensor output(*backend, DType::f32, tokens, kRows);
  size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const Plane plane{matrices[next++ % matrices.size()].get(), nullptr, output};
    backend->project({.input = input, .planes = {&plane, 1}});
  }
  report_rate(state, "MAC", tokens * kRows * kColumns);
  report_rate(state, "bytes", static_cast<int64_t>(matrices[0]->bytes()));
}

void attention(benchmark::State& state, DType cache_dtype, bool is_quantized) {
  constexpr int64_t kHeads = 32;
  constexpr int64_t kKvHeads = 8;
  constexpr int64_t kWidth = 64;
  constexpr int64_t kLayers = 16;
  const int64_t tokens = state.range(0);
  const int64_t depth = state.range(1);
  const int64_t keys = depth + tokens;
  const auto backend = backend_for(Math::fast);
  std::mt19937 random;
  const auto heads = [&](int64_t rows, int64_t count) {
    return OwnedTensor(*backend, DType::f32, rows, count * kWidth,
                       random_values(random, rows * count * kWidth));
  };
  const OwnedTensor past = heads(keys, kKvHeads);
  const OwnedTensor queries = heads(tokens, kHeads);
  const OwnedTensor output = heads(tokens, kHeads);
  KvStore cache{nullptr, cache_dtype, kKvHeads, kWidth, keys, 0, is_quantized};
  std::vector<Memory> layers;
  for (int64_t layer = 0; layer < kLayers; ++layer) {
    cache.data = layers.emplace_back(backend->allocate(backend->cache_bytes(cache))).get();
    backend->append(past, past, cache, 0);
  }
  size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    cache.data = layers[next++ % kLayers].get();
    backend->attend({queries, cache, depth, 0.125F, output});
  }
  report_rate(state, "MAC", tokens * (2 * depth + tokens + 1) * kHeads * kWidth);
  report_rate(state, "bytes", static_cast<int64_t>(backend->cache_bytes(cache)));
}

void register_benchmarks() {
  std::vector<std::pair<std::string, Layout>> layouts = {
      {"affine_4", mlx_affine_layout(4, 64, DType::bf16)},
      {"affine_8", mlx_affine_layout(8, 64, DType::bf16)},
      {"fp8", {.kind = Layout::Kind::e4m3, .bits = 8, .group = 128}},
      {"codebook", {.kind = Layout::Kind::codebook, .bits = 4, .group = 64, .codebook = {-1, 1}}}};
  for (const GgmlType& type : ggml_types()) {
    if (type.layout.kind != Layout::Kind::opaque) layouts.emplace_back(type.name, type.layout);
  }

  for (const Math math : {Math::fast, Math::exact}) {
    for (const auto& [name, layout] : layouts) {
      const std::string label = "projection/" + std::string(to_string(math)) + "/" + name;
      benchmark::RegisterBenchmark(label.c_str(), projection, layout, math)
          ->ArgsProduct({{1, 2, 4, 8, 16, 64, 512}})
          ->UseRealTime();
    }
  }
  for (const std::string type : {"f32", "f16", "q8_0"}) {
    const std::string label = "attention/" + type;
    benchmark::RegisterBenchmark(label.c_str(), attention, type == "f16" ? DType::f16 : DType::f32,
                                 type == "q8_0")
        ->ArgsProduct({{1, 512}, {0, 4096, 8192}})
        ->UseRealTime();
  }
}

}  // namespace
}  // namespace bitlens::testing

int main(int count, char** words) {
  bitlens::testing::register_benchmarks();
  benchmark::Initialize(&count, words);
  benchmark::SetDefaultTimeUnit(benchmark::kMillisecond);
  benchmark::RunSpecifiedBenchmarks();
}
