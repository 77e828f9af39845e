// Times a model of Llama 3 8B's shape on a GPU, with random weights, so it needs no file.
//
// Usage: bitlens_gpu_bench DEVICE [--tiny]

#include <fmt/format.h>

#include <chrono>

#include "encodings/ggml_types.h"
#include "encodings/mlx_affine.h"
#include "families/registry.h"
#include "repeated_row.h"
#include "support/runner.h"

namespace bitlens::testing {
namespace {

constexpr const char* k8bShape = R"({"model_type": "llama", "hidden_size": 4096,
    "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32,
    "num_key_value_heads": 8, "vocab_size": 128256, "tie_word_embeddings": false})";
constexpr const char* kTinyShape = R"({"model_type": "llama", "hidden_size": 256,
    "intermediate_size": 256, "num_hidden_layers": 1, "num_attention_heads": 4,
    "num_key_value_heads": 1, "vocab_size": 256, "tie_word_embeddings": false})";

struct Workload {
  const char* shape;
  int64_t prompt_tokens;
  int64_t generated_tokens;
  int64_t copied_bytes;
  int rounds;
};

/// Which layouts a format gives to most matrices, to v and down in half the layers, and to the
/// head.
struct Format {
  const char* name;
  Layout usual;
  Layout wide;
  Layout head;
};

std::vector<Format> formats() {
  const auto ggml = [](std::string_view name) {
    return std::ranges::find(ggml_types(), name, &GgmlType::name)->layout;
  };
  const auto affine = [](int bits) { return mlx_affine_layout(bits, 64, DType::bf16); };
  const Layout codebook{
      .kind = Layout::Kind::codebook, .bits = 4, .group = 64, .codebook = {-1, 0.3F}};
  return {{"Q4_0", ggml("Q4_0"), ggml("Q4_0"), ggml("Q6_K")},
          {"Q4_K_M", ggml("Q4_K"), ggml("Q6_K"), ggml("Q6_K")},
          {"Q5_K_M", ggml("Q5_K"), ggml("Q6_K"), ggml("Q6_K")},
          {"Q8_0", ggml("Q8_0"), ggml("Q8_0"), ggml("Q8_0")},
          {"NF4", codebook, codebook, {.kind = Layout::Kind::dense, .dtype = DType::bf16}},
          {"MLX mixed 4/8", affine(4), affine(8), affine(8)}};
}

StoredWeights random_weights(const ModelSpec& spec, const Format& format) {
  StoredWeights stored;
  const Inventory inventory = take_inventory(spec);
  for (const ProjectionSpec& projection : inventory.projections) {
    for (const auto& [role, linear] : projection.planes) {
      const bool is_wide = (role == "v" || role == "down") && projection.layer.value_or(0) % 2 == 0;
      const Layout& layout = role == "head" ? format.head : is_wide ? format.wide : format.usual;
      stored.linears[linear] = {
          std::make_shared<RepeatedRow>(layout, linear->rows, linear->columns)};
    }
  }
  // Small gains keep every activation finite, whatever the random scales.
  for (const NormSpec* norm : inventory.norms) stored.norms[norm] = {Values(norm->width, 1e-5F)};
  return stored;
}

/// The median of some rounds, after one to warm up.
template <class Work>
double seconds_of(Backend& backend, int rounds, const Work& work) {
  std::vector<double> times;
  for (int round = 0; round <= rounds; ++round) {
    backend.synchronize();
    const auto start = std::chrono::steady_clock::now();
    work();
    backend.synchronize();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    if (round > 0) times.push_back(time.count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// What a copy reads and writes together.
double measure_bandwidth(Backend& backend, const Workload& load) {
  const OwnedTensor from(backend, DType::f32, 1, load.copied_bytes / 4);
  const OwnedTensor to(backend, DType::f32, 1, load.copied_bytes / 4);
  return 2 * static_cast<double>(load.copied_bytes) /
         seconds_of(backend, load.rounds, [&] { backend.copy(from, to); });
}

void time_format(Backend& backend, const ModelSpec& spec, const Format& format,
                 const Workload& load, double bandwidth) {
  const Weights weights(take_inventory(spec), random_weights(spec, format), backend);
  const auto bytes_read =
      static_cast<double>(weights.bytes() - weights.matrix(spec.embedding).bytes());
  double f32_prompt = 0;
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
    Runner runner(spec, weights, backend, {dtype, load.prompt_tokens, load.prompt_tokens});
    const auto feed = [&](int64_t position, int64_t count) {
      const std::vector<Token> ids(count, 1);
      runner.run({.first = position, .tokens = count, .outputs = 1, .ids = ids});
    };
    const double prompt = static_cast<double>(load.prompt_tokens) /
                          seconds_of(backend, load.rounds, [&] { feed(0, load.prompt_tokens); });
    const auto generate = [&] {
      for (int64_t position = 0; position < load.generated_tokens; ++position) feed(position, 1);
    };
    const double generation =
        static_cast<double>(load.generated_tokens) / seconds_of(backend, load.rounds, generate);
    if (dtype == DType::f32) f32_prompt = prompt;
    fmt::print("| {} | {} | {:.0f} | {:.2f}× | {:.1f} | {:.0f}% |\n", format.name, to_string(dtype),
               prompt, prompt / f32_prompt, generation, 100 * generation * bytes_read / bandwidth);
    std::fflush(stdout);
  }
}

void time_formats(const std::string& device, const Workload& load) {
  Checkpoint checkpoint;
  checkpoint.config = Config::parse(load.shape);
  const ModelSpec spec = describe_model(checkpoint);
  const auto backend = open_backend({.device = device});
  const double bandwidth = measure_bandwidth(*backend, load);
  fmt::print("{}, which copies at {:.1f} GB/s\n\n", backend->name(), bandwidth / 1e9);
  fmt::print(
      "| Weights | Dtype | Prompt, tokens/s | Over f32 | Generation, tokens/s | Of bandwidth "
      "|\n|---|---|--:|--:|--:|--:|\n");
  for (const Format& format : formats()) time_format(*backend, spec, format, load, bandwidth);
}

}  // namespace
}  // namespace bitlens::testing

int main(int count, char** words) {
  using namespace bitlens::testing;
  const bool is_tiny = count == 3 && std::string_view(words[2]) == "--tiny";
  if (count != 2 && !is_tiny) {
    std::fputs("usage: bitlens_gpu_bench DEVICE [--tiny]\n", stderr);
    return 2;
  }
  try {
    time_formats(words[1], is_tiny ? Workload{kTinyShape, 16, 1, 1 << 20, 1}
                                   : Workload{k8bShape, 512, 64, 1 << 30, 3});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
