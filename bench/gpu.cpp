// Times a model of Llama 3 8B's shape on a GPU, with random weights, so it needs no file.
//
// Usage: bitlens_gpu_bench DEVICE [--tiny]

#include <fmt/format.h>

#include <chrono>

#include "backends/gpu/gpu_backend.h"
#include "backends/gpu/stream.h"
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
  int64_t depth;
  int64_t product_side;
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
template <class Queue, class Work>
double seconds_of(Queue& backend, int rounds, const Work& work) {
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

/// Multiply-adds a second of the device's own bf16 matrix product, which for CUDA is cuBLAS's.
double measure_product_rate(const std::string& device, const Workload& load) {
  gpu::Stream stream(gpu::open_device(device));
  const int side = gpu::to_int(load.product_side);
  const int64_t elements = int64_t{side} * side;
  const int dtype = stream.device().multiplies(DType::bf16) ? gpu::kBf16 : gpu::kF16;
  const Memory operand = stream.allocate(2 * elements);
  const Memory sums = stream.allocate(4 * elements);
  // Zeros would draw less power, and so run at a higher clock.
  std::vector<uint16_t> bits(elements);
  std::ranges::generate(
      bits, [random = std::minstd_rand()]() mutable { return 0x3800 ^ (random() & 0x83ff); });
  const gpu::Rows rows{gpu::address_of(operand.get()), dtype, side};
  stream.upload(bits.data(), rows.start, 2 * elements);
  const gpu::ProductJob job{rows, rows, {gpu::address_of(sums.get()), gpu::kF32, side},
                            side, side, side};
  return static_cast<double>(elements * side) /
         seconds_of(stream, load.rounds, [&] { stream.multiply(job); });
}

/// One sequence of a model.
class Timer {
 public:
  Timer(Backend& backend, const ModelSpec& spec, const Weights& weights, DType dtype,
        const Workload& load)
      : backend_(backend),
        load_(load),
        runner_(spec, weights, backend,
                {dtype, load.depth + 8 * load.generated_tokens, load.prompt_tokens}) {}

  double prompt_seconds() {
    return seconds_of(backend_, load_.rounds, [&] { feed(0, load_.prompt_tokens, 1); });
  }

  /// Of one step of generation, with all its logits.
  double step_seconds(int64_t depth, int64_t tokens) {
    const auto generate = [&] {
      for (int64_t step = 0; step < load_.generated_tokens; ++step)
        feed(depth + step * tokens, tokens, tokens);
    };
    return seconds_of(backend_, load_.rounds, generate) /
           static_cast<double>(load_.generated_tokens);
  }

 private:
  void feed(int64_t position, int64_t count, int64_t outputs) {
    const std::vector<Token> ids(count, 1);
    runner_.run({.first = position, .tokens = count, .outputs = outputs, .ids = ids});
  }

  Backend& backend_;
  const Workload& load_;
  Runner runner_;
};

/// Of the layers' projections, for one token.
double multiply_adds_of(const Inventory& inventory) {
  int64_t total = 0;
  for (const ProjectionSpec& projection : inventory.projections) {
    for (const auto& [role, linear] : projection.planes)
      total += projection.layer ? linear->rows * linear->columns : 0;
  }
  return static_cast<double>(total);
}

void time_formats(const std::string& device, const Workload& load) {
  Checkpoint checkpoint;
  checkpoint.config = Config::parse(load.shape);
  const ModelSpec spec = describe_model(checkpoint);
  const auto fast = open_backend({.device = device});
  const auto exact = open_backend({.device = device, .math = Math::exact});
  const double bandwidth = measure_bandwidth(*fast, load);
  const double product_rate = measure_product_rate(device, load);
  const auto prompt_tokens = static_cast<double>(load.prompt_tokens);
  const double prompt_work = prompt_tokens * multiply_adds_of(take_inventory(spec));
  fmt::print("{} copies at {:.1f} GB/s, and multiplies bf16 at {:.3f} TFLOP/s.\n\n", fast->name(),
             bandwidth / 1e9, 2 * product_rate / 1e12);
  fmt::print(
      "| Weights | Dtype | Generation, tokens/s | Of bandwidth | At depth {} | A step of 8, in "
      "steps "
      "| Prompt of {}, tokens/s | Of the bf16 rate | Over exact f32 |\n"
      "|---|---|--:|--:|--:|--:|--:|--:|--:|\n",
      load.depth, load.prompt_tokens);
  for (const Format& format : formats()) {
    const auto weights_on = [&](Backend& backend) {
      return Weights(take_inventory(spec), random_weights(spec, format), backend);
    };
    const double exact_prompt =
        Timer(*exact, spec, weights_on(*exact), DType::f32, load).prompt_seconds();
    exact->synchronize();  // This frees its weights.
    const Weights weights = weights_on(*fast);
    const auto bytes_read =
        static_cast<double>(weights.bytes() - weights.matrix(spec.embedding).bytes());
    for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
      Timer timer(*fast, spec, weights, dtype, load);
      const double prompt = timer.prompt_seconds();
      const double step = timer.step_seconds(0, 1);
      const double step_of_8 = timer.step_seconds(0, 8);
      fmt::print("| {} | {} | {:.1f} | {:.0f}% | {:.0f}% | {:.2f} | {:.0f} | {:.0f}% | {:.2f} |\n",
                 format.name, to_string(dtype), 1 / step, 100 * bytes_read / step / bandwidth,
                 100 * step / timer.step_seconds(load.depth, 1), step_of_8 / step,
                 prompt_tokens / prompt, 100 * prompt_work / prompt / product_rate,
                 exact_prompt / prompt);
      std::fflush(stdout);
    }
  }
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
    time_formats(words[1], is_tiny ? Workload{kTinyShape, 20, 1, 160, 64, 1 << 20, 1}
                                   : Workload{k8bShape, 2048, 16, 4096, 8192, 1 << 30, 3});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
