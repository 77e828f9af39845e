#pragma once

#include "backends/backend.h"

namespace bitlens::testing {

/// Another back end's core and nothing more, so every other operation takes its default.
class CoreBackend final : public Backend {
 public:
  explicit CoreBackend(std::unique_ptr<Backend> whole) : whole_(std::move(whole)) {}

  std::string name() const override { return "the core of " + whole_->name(); }
  ThreadPool& host_threads() override { return whole_->host_threads(); }
  Memory allocate(size_t bytes) override { return whole_->allocate(bytes); }
  std::optional<uint64_t> memory_bytes() const override { return whole_->memory_bytes(); }
  void synchronize() override { whole_->synchronize(); }
  uint64_t bytes_to_load(const StoredMatrix& stored) const override {
    return whole_->bytes_to_load(stored);
  }
  std::unique_ptr<Matrix> load(const StoredMatrixPtr& stored) override {
    return whole_->load(stored);
  }
  size_t cache_bytes(const KvStore& store) const override { return whole_->cache_bytes(store); }
  void write(const float* values, const Tensor& tensor) override { whole_->write(values, tensor); }
  void read(const Tensor& tensor, float* values) override { whole_->read(tensor, values); }

  void copy(const Tensor& from, const Tensor& to) override { whole_->copy(from, to); }
  void scale(const Tensor& values, float factor, float cap) override {
    whole_->scale(values, factor, cap);
  }
  void add(const Tensor& addend, const Tensor& sum) override { whole_->add(addend, sum); }
  void activate(Nonlinearity f, const Tensor& gate, const Tensor* up) override {
    whole_->activate(f, gate, up);
  }
  void embed(const Matrix& table, std::span<const Token> ids, const Tensor& output) override {
    whole_->embed(table, ids, output);
  }
  void multiply(const Tensor& input, const Plane& plane, bool needs_fine_input) override {
    whole_->multiply(input, plane, needs_fine_input);
  }
  void measure_norm(const Tensor& input, const Norm& norm, const Tensor& divisors) override {
    whole_->measure_norm(input, norm, divisors);
  }
  void normalize(const Tensor& input, const Norm& norm, const Tensor* divisors,
                 const Tensor& output) override {
    whole_->normalize(input, norm, divisors, output);
  }
  void rotate(const Tensor& heads, int64_t head_width, const Tensor& table,
              Pairing pairing) override {
    whole_->rotate(heads, head_width, table, pairing);
  }
  void append(const Tensor& keys, const Tensor& values, const KvStore& store,
              int64_t first_position) override {
    whole_->append(keys, values, store, first_position);
  }
  void score_keys(const Attention& attention, const Tensor& scores) override {
    whole_->score_keys(attention, scores);
  }
  void softmax(const Attention& attention, const Tensor& scores) override {
    whole_->softmax(attention, scores);
  }
  void mix_values(const Attention& attention, const Tensor& pattern) override {
    whole_->mix_values(attention, pattern);
  }

 private:
  std::unique_ptr<Backend> whole_;
};

}  // namespace bitlens::testing
