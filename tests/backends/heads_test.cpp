#include "backends/cpu/dispatch.h"
#include "backends/cpu/projector.h"
#include "backends/layouts.h"
#include "backends/plain.h"
#include "backends/suite.h"

namespace bitlens::testing {
namespace {

TEST_P(Operations, EachHeadsInputMeetsItsOwnRowsAsInAnOrdinaryProjection) {
  for (const Math math : maths_with_one_result()) {
    const auto device = backend(math, 3);
    for (const Layout& layout : every_layout()) {
      check_property(1, [&] {
        std::mt19937 random = draw_generator();
        const int64_t columns = draw_columns(layout);
        const int64_t stored_heads = draw(1, 2);
        const int64_t heads = stored_heads * draw(3 - stored_heads, 2);
        const int64_t width = draw(1, 80);
        const int64_t rows = stored_heads * width;
        const int64_t tokens = draw(0, 3) == 0 ? 9 : draw(1, 3);
        const auto matrix =
            device->load(std::make_shared<RandomMatrix>(layout, rows, columns, random()));
        const OwnedTensor bias(*device, DType::f32, 1, rows, random_values(random, rows));
        const OwnedTensor input(*device, draw_dtype(), tokens * heads, columns,
                                random_values(random, tokens * heads * columns));
        const Norm norm{.epsilon = 1e-5F, .centre = true};
        const auto project = [&](const OwnedTensor& output, int64_t input_heads) {
          const Plane plane{matrix.get(), bias.floats(), output};
          device->project(
              {.input = input, .norm = &norm, .planes = {&plane, 1}, .heads = input_heads});
          return output.values();
        };
        const Values every = project(OwnedTensor(*device, DType::f32, tokens * heads, rows), 1);
        Values diagonal;
        for (int64_t row = 0; row < tokens * heads; ++row) {
          const auto own =
              every.begin() + row * rows + row % heads / (heads / stored_heads) * width;
          diagonal.insert(diagonal.end(), own, own + width);
        }
        require_same(project(OwnedTensor(*device, DType::f32, tokens, heads * width), heads),
                     diagonal);
      });
    }
  }
}

TEST(Projector, TakesTheMultiplyAddsOfOneProjectionForPerHeadInputs) {
  constexpr int64_t kHeads = 4;
  constexpr int64_t kRows = kHeads * 64;
  constexpr int64_t kColumns = 32;
  constexpr int64_t kTokens = 100;  // More than a task takes.
  const auto device = open_backend({});
  const auto stored =
      std::make_shared<RandomMatrix>(Layout{.kind = Layout::Kind::dense}, kRows, kColumns, 1);
  const auto matrix = device->load(stored);
  std::mt19937 random(1);
  const OwnedTensor input(*device, DType::f32, kTokens, kColumns,
                          random_values(random, kTokens * kColumns));
  const OwnedTensor copies(*device, DType::f32, kTokens * kHeads, kColumns);
  const OwnedTensor output(*device, DType::f32, kTokens, kRows);
  device->repeat_rows(input, copies);

  cpu::Workers workers{cpu::best_kernels(), ThreadPool(2)};
  cpu::Projector projector(workers, Math::exact);
  const Plane plane{matrix.get(), nullptr, output};
  projector.run({.input = copies, .planes = {&plane, 1}, .heads = kHeads});
  EXPECT_EQ(projector.multiply_adds(), kTokens * kRows * kColumns);
  const Values split = output.values();
  projector.run({.input = input, .planes = {&plane, 1}});
  EXPECT_EQ(output.values(), split);
}

TEST_P(Operations, EachHeadsShareOfAProductMatchesThePlainTwin) {
  const auto device = backend(Math::fast, 3);
  for (const Layout& layout : every_layout()) {
    check_property(1, [&] {
      std::mt19937 random = draw_generator();
      const int64_t columns = draw_columns(layout);
      const int64_t heads = columns % 2 == 0 ? 2 : 1;
      const int64_t rows = draw(1, 70);
      const int64_t tokens = draw(0, 9) == 0 ? 50 : draw(1, 3);
      const auto stored = std::make_shared<RandomMatrix>(layout, rows, columns, random());
      const OwnedTensor input(*device, draw_dtype(), tokens, columns,
                              random_values(random, tokens * columns));
      const OwnedTensor output(*device, DType::f32, tokens * heads, rows);
      device->project_each_head(input, *device->load(stored), output);

      const Values values = input.values();
      Values one_head_each(heads * values.size());
      for (int64_t i = 0; i < std::ssize(values); ++i)
        one_head_each[i / (columns / heads) * columns + i % columns] = values[i];
      const plain::Bounded expected = plain::product(one_head_each, stored->decode(), columns, 0);
      const Values found = output.values();
      for (size_t i = 0; i < found.size(); ++i)
        RC_ASSERT(std::abs(found[i] - expected.values[i]) <= expected.tolerances[i]);
    });
  }
}

}  // namespace
}  // namespace bitlens::testing
