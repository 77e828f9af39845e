#pragma once

#include "base/recycler.h"
#include "forward/ops.h"
#include "forward/runtime/adapter_products.h"
#include "forward/runtime/adjustments.h"
#include "forward/runtime/profiler.h"
#include "forward/runtime/step_rows.h"
#include "model/weights.h"

namespace bitlens {

/// A model on a back end, and the types that it computes in. All of it must outlive its user.
struct ResidentModel {
  const Weights& weights;
  Backend& backend;
  Recycler& host_memory;  ///< For the activations and logits that hooks and callers are given.
  DType dtype;
  DType residual_dtype;
};

/// What a value is made of on a back end: `[tokens, columns]`, or the work that will make that.
struct StoredValue : Value::Storage {
  /// Planes that read one input, and their results once they have run.
  struct Products;

  Tensor tensor;  ///< Until it is computed, only its dtype is set.
  BufferPool::Loan loan;
  Memory host_memory;  ///< In place of a loan: f32 that a hook or a caller may keep with no copy.
  bool lacks_dropped_rows = false;
  bool is_frozen = false;  ///< Something else may hold its memory, so nothing may write there.
  bool was_hooked = false;

  /// What it is a norm of, until it is computed; or without a norm, what it is a view of.
  Value source;
  const Norm* norm = nullptr;
  int64_t norm_width = 0;

  std::shared_ptr<Products> products;  ///< Until it is computed: it is the result of one plane.
  size_t plane = 0;
};

/// Holds values in a back end's memory.
///
/// A norm or a projection is deferred until something reads it. So a norm can be fused into the
/// projection after it, and a projection into the gate or the residual sum after it, unless a hook
/// has read what lies between them, or an adapter adds to it.
class ValueStore {
 public:
  /// A value as a projection reads it: a tensor, and the norm that is still to be applied to it.
  struct Operand {
    Tensor tensor;
    const Norm* norm = nullptr;
  };

  ValueStore(const ResidentModel& model, const ResidentAdjustments& adjustments, BufferPool& pool,
             const StepRows& rows, Profiler& profiler)
      : adapters(model.backend, pool, rows),
        model_(model),
        adjustments_(adjustments),
        pool_(pool),
        rows_(rows),
        profiler_(profiler) {}

  static StoredValue& stored(const Value& x) { return static_cast<StoredValue&>(*x.storage); }

  DType dtype_of(Precision precision) const;

  /// A value that is still to be written, through read().
  Value make(DType dtype, int64_t rows, int64_t width, int64_t heads = 0);

  /// As make(), but if it is f32 on the host, hooks and callers can have it with no copy.
  Value make_shareable(DType dtype, int64_t rows, int64_t width, int64_t heads = 0);

  /// Some tokens of `x`, with no copy.
  Value view(const Value& x, int64_t first_row, int64_t rows);

  /// The live rows of `x`, computed now if they were deferred.
  const Tensor& read(const Value& x);

  /// The tensor of `x`, to be written. Unless `x` is the only copy, it becomes a new value first.
  const Tensor& overwrite(Value& x);

  /// As read(), but a deferred norm is left for a projection to apply.
  Operand operand(const Value& x);

  Value defer_norm(Value x, const Norm& norm, int64_t width, DType dtype);
  void defer_products(const Value& x, std::span<const Target> targets, std::span<Value> results);

  /// f(gate) · up in the job of their projection. Empty if they are not a whole deferred one.
  Value fuse_activation(Nonlinearity f, const Value& gate, const Value& up);

  /// sum += addend in the job of the addend's projection. False if that cannot be done.
  bool fuse_sum(Value& sum, const Value& addend);

  /// A matrix and its bias, as a plane that writes to `output`.
  Plane plane(const LinearSpec& linear, const Tensor& output) const;

  /// Subtracts each row's mean.
  void centre(const Tensor& tensor);

  /// Centres what a weight writes to the residual, if the adjustments ask for that.
  void centre_write(const Tensor& tensor);

  AdapterProducts adapters;

 private:
  bool is_adapted(const StoredValue::Products& products) const;
  static bool is_writable(const Value& x);
  static void take_memory(StoredValue& to, StoredValue& from);
  void compute_norm(StoredValue& value);
  void compute_products(StoredValue::Products& products);
  void project(const StoredValue::Products& products, std::span<const Plane> planes, Finish finish,
               Nonlinearity f = Nonlinearity::silu);
  void drop_rows(StoredValue& value);

  ResidentModel model_;
  const ResidentAdjustments& adjustments_;
  BufferPool& pool_;
  const StepRows& rows_;
  Profiler& profiler_;
};

}  // namespace bitlens
