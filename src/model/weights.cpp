#include "model/weights.h"

#include "base/error.h"
#include "base/os/system.h"

namespace bitlens {

namespace {

void check_room(const StoredWeights& stored, const Backend& backend) {
  constexpr uint64_t kMegabyte = 1'000'000;
  uint64_t needed = 0;
  for (const auto& [linear, module] : stored.linears)
    needed += backend.bytes_to_load(*module.weight);
  const uint64_t room = backend.memory_bytes().value_or(memory_with_swap());
  if (needed > room) {
    fail("the weights take {} MB, and {} has {} MB", (needed + kMegabyte - 1) / kMegabyte,
         backend.name(), room / kMegabyte);
  }
}

}  // namespace

Weights::Weights(Inventory inventory, const StoredWeights& stored, Backend& backend,
                 const Borrowed& borrowed)
    : inventory_(std::move(inventory)) {
  check_room(stored, backend);
  for (const ProjectionSpec& projection : inventory_.projections) {
    for (const RoleSpec& plane : projection.planes) {
      const StoredModule& module = stored.linears.at(plane.linear);
      Linear& linear = linears_[plane.linear];
      linear.bias = upload(module.bias, backend);
      if (borrowed.contains(plane.linear)) {
        linear.matrix = borrowed.at(plane.linear);
        continue;
      }
      linear.owned = with_context(plane.linear->name.transformers,
                                  [&] { return backend.load(module.weight); });
      linear.matrix = linear.owned.get();
      bytes_ += linear.matrix->bytes();
    }
  }
  for (const auto& [norm, module] : stored.norms) {
    norms_[norm] = {.gain = upload(module.weight, backend),
                    .bias = upload(module.bias, backend),
                    .epsilon = norm->epsilon,
                    .centre = norm->centre,
                    .divides = norm->groups == 1};
  }
  for (const auto& [array, module] : stored.arrays) {
    arrays_[array] = {upload(module.weight, backend), upload(module.bias, backend),
                      module.weight[0]};
  }
  for (const std::vector<ExpertSpec>* set : inventory_.expert_sets) {
    for (const ExpertSpec& expert : *set)
      experts_[set].push_back({expert.gate ? &matrix(*expert.gate) : nullptr, &matrix(expert.up),
                               &matrix(expert.down), expert.gate ? bias(*expert.gate) : nullptr,
                               bias(expert.up), bias(expert.down)});
  }
}

void Weights::swap_matrix(const LinearSpec& linear, std::unique_ptr<Matrix>& other) {
  Linear& own = linears_.at(&linear);
  own.owned.swap(other);
  own.matrix = own.owned.get();
  for (auto& [mixture, experts] : experts_) {
    for (Expert& expert : experts) {
      for (const Matrix** plane : {&expert.gate, &expert.up, &expert.down}) {
        if (*plane == other.get()) *plane = &matrix(linear);
      }
    }
  }
}

const float* Weights::upload(const std::vector<float>& values, Backend& backend) {
  if (values.empty()) return nullptr;
  bytes_ += values.size() * sizeof(float);
  return floats_of(vectors_.emplace_back(backend, values));
}

}  // namespace bitlens
