// A GPU's memory, and the size of its submissions.

#include <numeric>

#include "backends/gpu/stream.h"
#include "forward/state/kv_cache.h"
#include "gpu/watched_device.h"
#include "support/matrices.h"

namespace bitlens::testing {
namespace {

TEST_P(Gpus, HoldLittleMoreMemoryThanTheirCachesAccountFor) {
  constexpr int64_t kLayers = 30;
  const auto device = backend(Math::fast);
  requests.skips_kernels = true;
  std::mt19937 random(1);
  std::vector<std::vector<KvCache>> sequences(16);
  std::vector<int64_t> lengths(sequences.size());
  for (int step = 0; step < 600; ++step) {
    const size_t index = random() % sequences.size();
    if (lengths[index] == 0 || random() % 6 == 0) {
      sequences[index].clear();
      for (int layer = 0; layer < kLayers; ++layer)
        sequences[index].emplace_back(*device, KvStore{nullptr, DType::f16, 1, 64, 4096}, 0);
      lengths[index] = 0;
    }
    lengths[index] = std::min<int64_t>(lengths[index] + 1 + random() % 100, 4096);
    for (KvCache& cache : sequences[index]) cache.reserve(lengths[index]);
    device->synchronize();
    double accounted = 0;
    for (size_t each = 0; each < sequences.size(); ++each) {
      for (const KvCache& cache : sequences[each])
        accounted += static_cast<double>(cache.bytes(lengths[each]));
    }
    ASSERT_GE(*requests.allocated_bytes, accounted);
    if (step > 100) {
      ASSERT_LE(*requests.allocated_bytes, 1.15 * accounted) << step;
    }
  }
}

TEST_P(Gpus, NeverHandOutMemoryThatIsInUse) {
  const auto device = backend(Math::fast);
  std::mt19937 random(2);
  std::vector<std::pair<std::unique_ptr<OwnedTensor>, Values>> live(40);
  for (int step = 0; step < 200; ++step) {
    auto& [tensor, values] = live[random() % live.size()];
    if (tensor && step % 3 == 0) {
      ASSERT_TRUE(tensor->values() == values) << step;
    }
    values = Values(1 + random() % 4000, static_cast<float>(step));
    tensor = std::make_unique<OwnedTensor>(*device, DType::f32, 1, std::ssize(values), values);
  }
}

TEST_P(Gpus, CutLongWorkIntoBoundedSubmissions) {
  if (GetParam() != "vulkan") return;  // CUDA's kernels can be preempted.
  constexpr int64_t kWords = 40 * gpu::kBlockThreads * gpu::kWordsPerThread;
  gpu::Stream stream(open_test_device(GetParam()));
  const Memory from = stream.allocate(4 * kWords);
  std::vector<uint32_t> words(kWords);
  std::iota(words.begin(), words.end(), 1);
  for (int copy = 0; copy < 250; ++copy) stream.move(0, gpu::address_of(from.get()), 4);
  stream.upload(words.data(), gpu::address_of(from.get()), 4 * kWords);
  const gpu::Stream::Staged to = stream.stage(4 * kWords);
  stream.launch(gpu::Kernel::move_words, 40,
                gpu::MoveJob{gpu::address_of(from.get()), to.address, kWords}, DType::f32,
                200'000'000'000);
  stream.synchronize();
  EXPECT_TRUE(std::ranges::equal(std::span(to.host, 4 * kWords), std::as_bytes(std::span(words))));
  const gpu::Submissions found = stream.device().submissions();
  EXPECT_EQ(found.count, 3 + 8);
  EXPECT_EQ(found.most_launches, 100);
  EXPECT_EQ(found.most_multiply_adds, 25'000'000'000);
}

}  // namespace
}  // namespace bitlens::testing
