#include <algorithm>
#include <numeric>

#include "backends/layouts.h"
#include "backends/plain.h"
#include "backends/suite.h"

#include "encodings/mlx_affine.h"

namespace bitlens::testing {
namespace {

/// input × the transpose of each matrix, as one projection.
std::vector<Values> products(Backend& backend, const Tensor& input,
                             const std::vector<const Matrix*>& matrices) {
  std::vector<OwnedTensor> outputs;
  std::vector<Plane> planes;
  planes.reserve(matrices.size());
  for (const Matrix* matrix : matrices) {
    planes.push_back(
        {matrix, nullptr, outputs.emplace_back(backend, DType::f32, input.rows, matrix->rows())});
  }
  backend.project({.input = input, .planes = planes, .dtype = input.dtype});
  std::vector<Values> results;
  results.reserve(outputs.size());
  for (const OwnedTensor& output : outputs) results.push_back(output.values());
  return results;
}

void require_within(const Values& found, const plain::Bounded& expected, double slack = 1) {
  for (size_t i = 0; i < found.size(); ++i) {
    RC_ASSERT(std::abs(found[i] - expected.values[i]) <= slack * expected.tolerances[i]);
  }
}

TEST_P(Operations, ExactProductsMatchThePlainTwin) {
  const auto exact = backend(Math::exact);
  for (const Layout& layout : every_layout()) {
    check_property(3, [&] {
      std::mt19937 random = draw_generator();
      const int64_t columns = draw_columns(layout);
      const int64_t tokens = draw(1, 14);
      const auto stored = std::make_shared<RandomMatrix>(layout, draw(1, 90), columns, random());
      const auto matrix = exact->load(stored);
      const OwnedTensor input(*exact, draw_dtype(), tokens, columns,
                              random_values(random, tokens * columns));
      RC_ASSERT(resident_values(*exact, *matrix) == stored->decode());
      require_within(products(*exact, input, {matrix.get()})[0],
                     plain::product(input.values(), stored->decode(), columns, 0));
    });
  }
}

TEST_P(Operations, FastProductsMatchThePlainTwin) {
  const auto fast = backend(Math::fast);
  for (const Layout& layout : every_layout()) {
    check_property(4, [&] {
      std::mt19937 random = draw_generator();
      const int64_t columns = draw_columns(layout);
      const int64_t tokens = draw(0, 1) == 0 ? 1 : draw(2, 14);
      const auto stored = std::make_shared<RandomMatrix>(layout, draw(1, 90), columns, random());
      const auto matrix = fast->load(stored);
      const auto multiply = [&](const Values& values) {
        return products(*fast, OwnedTensor(*fast, DType::f32, tokens, columns, values),
                        {matrix.get()})[0];
      };
      const bool is_codebook = takes_words(layout);

      // Any input, to within the quantizer's step: a pair of activations may share 127 levels.
      Values input = random_values(random, tokens * columns);
      if (draw(0, 3) == 0) std::ranges::fill(input, 4000.0F);
      require_within(multiply(input),
                     plain::product(input, stored->decode(), columns, is_codebook ? 1500 : 63));

      // An input that quantizes without loss, to within rounding: this shows one wrong code.
      for (size_t i = 0; i < input.size(); ++i) {
        input[i] = i % 32 == 1 ? 0 : static_cast<float>(random() % 127) - 63;
        if (i % 32 == 0) input[i] = is_codebook ? 2047 : 127;
      }
      require_within(multiply(input), plain::product(input, stored->decode(), columns, 0),
                     is_codebook ? 10 : 1);
    });
  }
}

TEST_P(Operations, FastProductsOfLongRowsMatchThePlainTwin) {
  const auto fast = backend(Math::fast);
  const Layout dense{.kind = Layout::Kind::dense, .dtype = DType::bf16};
  for (const Layout& layout : {mlx_affine_layout(4, 64, DType::bf16), codebook_layout(64), dense}) {
    // A CUDA block holds one token's input up to 10,240 columns as f32, and 16,384 as integers.
    for (const int64_t columns : {1088, 10240, 16384, 16448}) {
      check_property(1, [&] {
        std::mt19937 random = draw_generator();
        const auto stored = std::make_shared<RandomMatrix>(layout, 3, columns, random());
        const auto matrix = fast->load(stored);
        for (const int64_t tokens : {1, columns < 2000 ? 16 : 2}) {
          const Values values = random_values(random, tokens * columns);
          require_within(products(*fast, OwnedTensor(*fast, DType::f32, tokens, columns, values),
                                  {matrix.get()})[0],
                         plain::product(values, stored->decode(), columns, 63));
        }
      });
    }
  }
}

TEST_P(Operations, FastProductsOfPromptsMatchThePlainTwin) {
  const auto fast = backend(Math::fast);
  for (const Layout& layout : every_layout()) {
    check_property(3, [&] {
      std::mt19937 random = draw_generator();
      const DType dtype = draw_dtype();
      const int64_t columns = draw_columns(layout);
      const int64_t tokens = draw(9, 40);
      const auto stored = std::make_shared<RandomMatrix>(layout, draw(1, 40), columns, random());
      const OwnedTensor input(*fast, dtype, tokens, columns,
                              random_values(random, tokens * columns));
      // A GPU rounds each weight to the input's type or to TF32, which errs less than the CPU's
      // 8-bit inputs.
      require_within(products(*fast, input, {fast->load(stored).get()})[0],
                     plain::product(input.values(), stored->decode(), columns, 63));
    });
  }
}

/// Holds its columns in a shuffled order, as GPTQ's act-order does.
class ShuffledMatrix final : public StoredMatrix {
 public:
  ShuffledMatrix(const Layout& layout, int64_t rows, int64_t columns, std::mt19937& random)
      : StoredMatrix({rows, columns, "shuffled", 0, layout}),
        fields_(layout, rows, columns, random()),
        order_(columns) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::shuffle(order_, random);
  }

  void split_row(int64_t row, const Fields& fields) const override {
    fields_.split_row(row, fields);
  }
  const std::vector<int32_t>* column_order() const override { return &order_; }
  void evict() const override {}

  Values true_values() const {
    const Values stored = fields_.decode();
    Values values(stored.size());
    for (int64_t i = 0; i < std::ssize(stored); ++i)
      values[i - i % columns() + order_[i % columns()]] = stored[i];
    return values;
  }

 private:
  RandomMatrix fields_;
  std::vector<int32_t> order_;
};

TEST_P(Operations, ProductsOfReorderedColumnsMatchThePlainTwin) {
  const auto device = backend(Math::exact);
  for (const int64_t tokens : {2, 11}) {
    check_property(2, [&] {
      std::mt19937 random = draw_generator();
      const Layout layout = mlx_affine_layout(4, 32, DType::f16);
      const int64_t columns = draw_columns(layout);
      const auto stored = std::make_shared<ShuffledMatrix>(layout, draw(1, 70), columns, random);
      const auto matrix = device->load(stored);
      const OwnedTensor input(*device, draw_dtype(), tokens, columns,
                              random_values(random, tokens * columns));
      RC_ASSERT(resident_values(*device, *matrix) == stored->true_values());
      require_within(products(*device, input, {matrix.get()})[0],
                     plain::product(input.values(), stored->true_values(), columns, 0));

      const OwnedTensor back(*device, DType::f32, 1, stored->rows(),
                             random_values(random, stored->rows()));
      const OwnedTensor output(*device, DType::f32, 1, columns);
      device->project_transposed(back, *matrix, output);
      require_within(output.values(),
                     plain::product(back.values(), plain::transpose(stored->true_values(), columns),
                                    stored->rows(), 0));
    });
  }
}

TEST_P(Operations, TransposedProductsMatchThePlainTwin) {
  const auto device = backend(Math::fast, 3);
  for (const Layout& layout : every_layout()) {
    check_property(1, [&] {
      std::mt19937 random = draw_generator();
      const int64_t heads = draw(1, 3);
      const int64_t inputs = draw(1, 140 / heads);
      const int64_t outputs = draw_columns(layout);
      const int64_t tokens = draw(0, 7) > 0 ? draw(1, 5) : draw(50, 290);
      const auto stored = std::make_shared<RandomMatrix>(layout, heads * inputs, outputs, random());
      const OwnedTensor input(*device, draw_dtype(), tokens, heads * inputs,
                              random_values(random, tokens * heads * inputs));
      const OwnedTensor output(*device, DType::f32, tokens * heads, outputs);
      device->project_transposed(input, *device->load(stored), output);
      const int64_t head = draw(0, heads - 1);
      const auto own_rows = [&](const Values& all, int64_t width) {
        Values own;
        for (int64_t first = head * width; first < std::ssize(all); first += heads * width)
          own.insert(own.end(), all.begin() + first, all.begin() + first + width);
        return own;
      };
      const Values weights =
          plain::transpose(own_rows(stored->decode(), inputs * outputs), outputs);
      require_within(own_rows(output.values(), outputs),
                     plain::product(own_rows(input.values(), inputs), weights, inputs, 0));
    });
  }
}

TEST_P(Operations, ATransposedProductSumsManyRows) {
  const auto device = backend(Math::exact);
  check_property(1, [&] {
    std::mt19937 random = draw_generator();
    constexpr int64_t kRows = 2100;
    const auto stored =
        std::make_shared<RandomMatrix>(Layout{.kind = Layout::Kind::dense}, kRows, 70, random());
    const OwnedTensor input(*device, DType::f32, 3, kRows, random_values(random, 3 * kRows));
    const OwnedTensor output(*device, DType::f32, 3, 70);
    device->project_transposed(input, *device->load(stored), output);
    require_within(
        output.values(),
        plain::product(input.values(), plain::transpose(stored->decode(), 70), kRows, 0));
  });
}

TEST_P(Operations, LowRankProductsMatchThePlainTwinInAnyBatch) {
  const auto device = backend(Math::fast, 3);
  check_property(8, [&] {
    std::mt19937 random = draw_generator();
    const int64_t rank = draw(0, 3) > 0 ? draw(1, 20) : draw(60, 70);
    const int64_t columns = draw(1, 1100);
    const int64_t rows = draw(1, 600);
    const int64_t tokens = draw(0, 3) > 0 ? draw(1, 7) : draw(45, 55);
    const Values down = random_values(random, rank * columns);
    const Values up = random_values(random, rows * rank);
    const auto factors = device->load_low_rank({rank, down, up});
    const OwnedTensor input(*device, draw_dtype(), tokens, columns,
                            random_values(random, tokens * columns));
    const Values before = random_values(random, tokens * rows);
    const auto adapted = [&](int64_t count) {
      const OwnedTensor output(*device, DType::f32, count, rows,
                               Values(before.begin(), before.begin() + count * rows));
      device->add_low_rank(input.slice(0, count), *factors, output);
      return output.values();
    };
    const std::vector<double> narrow = plain::product(input.values(), down, columns, 0).values;
    const std::vector<double> update =
        plain::product(Values(narrow.begin(), narrow.end()), up, rank, 0).values;
    Values expected = before;
    double largest = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      expected[i] += static_cast<float>(update[i]);
      largest = std::max({largest, std::abs(update[i]), std::abs(double{before[i]})});
    }
    const Values together = adapted(tokens);
    require_close(together, expected, 0, 1e-5 * largest);
    require_same(adapted(1), Values(together.begin(), together.begin() + rows));
  });
}

TEST_P(Operations, Bf16ProductsMatchThePlainTwinInAnyBatch) {
  const auto fast = backend(Math::fast);
  check_property(12, [&] {
    std::mt19937 random = draw_generator();
    const int64_t columns = draw(1, 300);
    const int64_t rows = draw(1, 90);
    const int64_t tokens = draw(1, 14);
    const Layout layout{.kind = Layout::Kind::dense, .dtype = DType::bf16};
    const auto stored = std::make_shared<RandomMatrix>(layout, rows, columns, random());
    const auto matrix = fast->load(stored);
    const OwnedTensor input(*fast, DType::bf16, tokens, columns,
                            random_values(random, tokens * columns));
    const Values together = products(*fast, input, {matrix.get()})[0];
    require_within(together, plain::product(input.values(), stored->decode(), columns, 0));
    require_same(products(*fast, input.slice(0, 1), {matrix.get()})[0],
                 Values(together.begin(), together.begin() + rows));
  });
}

TEST_P(Operations, ActivationsWhoseSumsLeaveF16GiveFiniteProducts) {
  const auto fast = backend(Math::fast);
  for (const Layout& layout : every_layout()) {
    const auto stored = std::make_shared<RandomMatrix>(layout, 3, 256, 1);
    const auto matrix = fast->load(stored);
    const Values values(256, 4000);
    const OwnedTensor input(*fast, DType::f32, 1, 256, values);
    check_property(1, [&] {
      require_within(
          products(*fast, input, {matrix.get()})[0],
          plain::product(values, stored->decode(), 256, takes_words(layout) ? 1500 : 63));
    });
  }
}

TEST_P(Operations, AFineInputKeepsSmallActivationsBesideAHugeOne) {
  const auto fast = backend(Math::fast);
  std::mt19937 random(3);
  for (const Layout& layout : every_layout()) {
    for (const int64_t tokens : {1, 5}) {
      const auto stored = std::make_shared<RandomMatrix>(layout, 10, 512, random());
      const auto matrix = fast->load(stored);
      Values values = random_values(random, tokens * 512);
      for (size_t i = 5; i < values.size(); i += 32) values[i] = 600;
      const OwnedTensor input(*fast, DType::f32, tokens, 512, values);
      const OwnedTensor output(*fast, DType::f32, tokens, 10);
      const Plane plane{matrix.get(), nullptr, output};
      fast->project({.input = input, .planes = {&plane, 1}, .needs_fine_input = true});
      const double levels = takes_words(layout) ? 1500 : 63 * 126;
      check_property(1, [&] {
        require_within(output.values(), plain::product(values, stored->decode(), 512, levels));
      });
    }
  }
}

TEST_P(Operations, ATokensProductsDoNotDependOnTheBatchOrTheThreads) {
  for (const Math math : maths_with_one_result()) {
    const std::shared_ptr crowded = backend(math, 3);
    // Only on the CPU can one back end read another's memory.
    const std::shared_ptr<Backend> alone =
        crowded->works_in_host_memory() ? backend(math, 1) : crowded;
    for (const Layout& layout : every_layout()) {
      check_property(1, [&] {
        std::mt19937 random = draw_generator();
        const int64_t columns = draw_columns(layout);
        const int64_t tokens = draw(65, 80);
        const int64_t rows = 70;
        const auto matrix =
            crowded->load(std::make_shared<RandomMatrix>(layout, rows, columns, random()));
        const OwnedTensor input(*alone, DType::f32, tokens, columns,
                                random_values(random, tokens * columns));
        const Values together = products(*crowded, input, {matrix.get()})[0];
        for (int64_t first = 0, count = 1; count <= 9; first += count++) {
          const auto start = together.begin() + first * rows;
          require_same(products(*alone, input.slice(first, count), {matrix.get()})[0],
                       Values(start, start + count * rows));
        }
      });
    }
  }
}

TEST_P(Operations, QKAndVTogetherEqualEachAloneBitForBit) {
  const auto affine = [](int bits, int group) {
    return mlx_affine_layout(bits, group, DType::bf16);
  };
  const Layout dense{.kind = Layout::Kind::dense, .dtype = DType::bf16};
  const std::vector<std::vector<Layout>> mixes = {{affine(4, 64), affine(4, 64), affine(4, 64)},
                                                  {affine(8, 64), affine(8, 64), affine(8, 64)},
                                                  {affine(4, 64), affine(4, 64), affine(8, 64)},
                                                  {affine(4, 32), affine(4, 64), affine(4, 128)},
                                                  {affine(3, 128), affine(6, 64), affine(8, 32)},
                                                  {affine(4, 64), codebook_layout(64), dense}};
  std::mt19937 random(7);
  for (const Math math : {Math::fast, Math::exact}) {
    const auto device = backend(math);
    for (const std::vector<Layout>& mix : mixes) {
      const auto q = device->load(std::make_shared<RandomMatrix>(mix[0], 96, 384, random()));
      const auto k = device->load(std::make_shared<RandomMatrix>(mix[1], 24, 384, random()));
      const auto v = device->load(std::make_shared<RandomMatrix>(mix[2], 24, 384, random()));
      for (const int64_t tokens : {1, 11}) {
        const OwnedTensor input(*device, DType::f32, tokens, 384,
                                random_values(random, tokens * 384));
        const std::vector<Values> each_alone = {products(*device, input, {q.get()})[0],
                                                products(*device, input, {k.get()})[0],
                                                products(*device, input, {v.get()})[0]};
        EXPECT_EQ(products(*device, input, {q.get(), k.get(), v.get()}), each_alone);
      }
    }
  }
}

TEST_P(Operations, NothingIsDequantizedAtLoad) {
  const auto device = backend(Math::fast);
  for (const Layout& layout : every_layout()) {
    const auto stored = std::make_shared<RandomMatrix>(layout, 64, 512, 0);
    const auto matrix = device->load(stored);
    EXPECT_EQ(stored->decoded_rows, 0);
    if (stored->is_quantized()) {
      const int index_bits = layout.grid.width > 0 ? 3 : 0;
      EXPECT_LE(8 * matrix->bytes(), 64 * 512 * (layout.bits + index_bits + 2));  // Two for scales.
    }
  }
}

TEST_P(Operations, ANonFiniteActivationIsNotQuantizedAway) {
  const auto fast = backend(Math::fast);
  for (const Layout& layout : every_layout()) {
    const auto matrix = fast->load(std::make_shared<RandomMatrix>(layout, 1, 512, 0));
    for (const float poison : {NAN, INFINITY}) {
      Values input(512, 1.0F);
      input[77] = poison;
      const OwnedTensor tensor(*fast, DType::f32, 1, 512, input);
      EXPECT_FALSE(std::isfinite(products(*fast, tensor, {matrix.get()})[0][0]));
    }
  }
}

TEST_P(Operations, FusedStepsGiveTheBitsOfSeparateOnes) {
  const auto device = backend(Math::fast);
  const std::vector<Layout> layouts = every_layout();
  check_property(25, [&] {
    std::mt19937 random = draw_generator();
    const Layout& layout = layouts[draw(0, std::ssize(layouts) - 1)];
    const DType dtype = draw_dtype();
    const auto f = static_cast<Nonlinearity>(draw(0, 3));
    const int64_t columns = draw_columns(layout);
    const int64_t rows = draw(1, 70);
    const int64_t tokens = draw(1, 4);
    const auto tensor = [&](DType type, int64_t height, int64_t width, float deviation) {
      return OwnedTensor(*device, type, height, width,
                         random_values(random, height * width, deviation));
    };
    const auto gate = device->load(std::make_shared<RandomMatrix>(layout, rows, columns, random()));
    const auto up = device->load(std::make_shared<RandomMatrix>(layout, rows, columns, random()));
    const OwnedTensor gain = tensor(DType::f32, 1, columns, 0.01F);
    const OwnedTensor bias_row = tensor(DType::f32, 1, rows, 1);
    const auto* bias = reinterpret_cast<const float*>(bias_row.data);
    const Norm norm{reinterpret_cast<const float*>(gain.data), nullptr, 1e-5F, draw(0, 1) == 1};
    const OwnedTensor input = tensor(dtype, tokens, columns, 1);

    const OwnedTensor normalized(*device, dtype, tokens, columns);
    const OwnedTensor gated(*device, dtype, tokens, rows);
    const OwnedTensor linear(*device, dtype, tokens, rows);
    const Plane separate[] = {{gate.get(), bias, gated}, {up.get(), bias, linear}};
    device->normalize(input, norm, nullptr, normalized);
    device->project({normalized, nullptr, separate, dtype});
    device->activate(f, gated, &linear);

    const OwnedTensor fused(*device, dtype, tokens, rows);
    const Plane together[] = {{gate.get(), bias, fused}, {up.get(), bias}};
    device->project({input, &norm, together, dtype, Finish::activate, f});
    RC_ASSERT(fused.values() == gated.values());

    const Plane into_residual{up.get(), bias, fused};
    device->project({input, &norm, {&into_residual, 1}, dtype, Finish::accumulate});
    device->add(linear, gated);
    RC_ASSERT(fused.values() == gated.values());
  });
}

}  // namespace
}  // namespace bitlens::testing
