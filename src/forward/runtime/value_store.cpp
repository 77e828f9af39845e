#include "forward/runtime/value_store.h"

#include <algorithm>

namespace bitlens {

struct StoredValue::Products {
  Value input;  ///< Empty once they have run.
  std::vector<Target> targets;
  std::vector<Value> results;
};

namespace {

/// The projection that `x` is a result of, if that has not run yet.
const StoredValue::Products* deferred_products(const Value& x) {
  const StoredValue::Products* products = ValueStore::stored(x).products.get();
  return products != nullptr && products->input ? products : nullptr;
}

}  // namespace

DType ValueStore::dtype_of(Precision precision) const {
  if (precision == Precision::activation) return model_.dtype;
  return precision == Precision::residual ? model_.residual_dtype : DType::f32;
}

Value ValueStore::make(DType dtype, int64_t rows, int64_t width, int64_t heads) {
  Value x{std::make_shared<StoredValue>(), width, heads};
  StoredValue& value = stored(x);
  value.loan = pool_.take(dtype, rows, x.columns());
  value.tensor = value.loan;
  value.lacks_dropped_rows = rows_.has_dropped();
  return x;
}

Value ValueStore::make_shareable(DType dtype, int64_t rows, int64_t width, int64_t heads) {
  if (dtype != DType::f32 || !model_.backend.works_in_host_memory())
    return make(dtype, rows, width, heads);
  Value x{std::make_shared<StoredValue>(), width, heads};
  StoredValue& value = stored(x);
  value.host_memory = model_.host_memory.allocate(rows * x.columns() * sizeof(float));
  value.tensor = {value.host_memory.get(), dtype, rows, x.columns()};
  value.lacks_dropped_rows = rows_.has_dropped();
  return x;
}

Value ValueStore::view(const Value& x, int64_t first_row, int64_t rows) {
  Value part{std::make_shared<StoredValue>(), x.width, x.heads};
  StoredValue& value = stored(part);
  value.tensor = read(x).slice(first_row, rows);
  value.lacks_dropped_rows = rows_.has_dropped();
  value.is_frozen = true;
  value.source = x;
  return part;
}

bool ValueStore::is_writable(const Value& x) {
  return x.storage.use_count() == 1 && !stored(x).is_frozen;
}

void ValueStore::take_memory(StoredValue& to, StoredValue& from) {
  to.tensor = from.tensor;
  to.loan = std::move(from.loan);
  to.host_memory = std::move(from.host_memory);
  to.lacks_dropped_rows = from.lacks_dropped_rows;
}

const Tensor& ValueStore::read(const Value& x) {
  StoredValue& value = stored(x);
  if (value.norm != nullptr) compute_norm(value);
  if (value.products) {
    if (value.products->input) compute_products(*value.products);
    take_memory(value, stored(value.products->results[value.plane]));
    value.products = nullptr;
  }
  if (rows_.has_dropped() && !value.lacks_dropped_rows) drop_rows(value);
  return value.tensor;
}

void ValueStore::drop_rows(StoredValue& value) {
  const Tensor all = value.tensor;
  const int64_t rows = rows_.count();
  value.lacks_dropped_rows = true;
  if (rows == all.rows) return;
  if (rows_.live().size() == 1 && !value.host_memory) {
    value.tensor = all.slice(all.rows - rows, rows);
    return;
  }
  const Value live = make(all.dtype, rows, all.columns);
  rows_.gather(all, read(live));
  take_memory(value, stored(live));
}

const Tensor& ValueStore::overwrite(Value& x) {
  const Tensor& tensor = read(x);
  if (is_writable(x)) return tensor;
  Value copy = stored(x).host_memory ? make_shareable(tensor.dtype, tensor.rows, x.width, x.heads)
                                     : make(tensor.dtype, tensor.rows, x.width, x.heads);
  model_.backend.copy(tensor, read(copy));
  x = std::move(copy);
  return read(x);
}

ValueStore::Operand ValueStore::operand(const Value& x) {
  const StoredValue& value = stored(x);
  if (value.norm != nullptr && value.norm_width == x.width && value.tensor.dtype == model_.dtype)
    return {read(value.source).with_columns(x.width), value.norm};
  return {read(x).with_columns(x.width)};
}

Value ValueStore::defer_norm(Value x, const Norm& norm, int64_t width, DType dtype) {
  Value normalized{std::make_shared<StoredValue>(), x.width, x.heads};
  StoredValue& value = stored(normalized);
  value.tensor.dtype = dtype;
  value.source = std::move(x);
  value.norm = &norm;
  value.norm_width = width;
  return normalized;
}

void ValueStore::compute_norm(StoredValue& value) {
  const Value source = std::move(value.source);
  const Tensor input = read(source);
  const bool is_in_place = is_writable(source) && input.dtype == value.tensor.dtype;
  take_memory(value,
              stored(is_in_place ? source : make(value.tensor.dtype, input.rows, input.columns)));
  model_.backend.normalize(input.with_columns(value.norm_width), *value.norm, nullptr,
                           value.tensor.with_columns(value.norm_width));
  value.norm = nullptr;
}

void ValueStore::defer_products(const Value& x, std::span<const Target> targets,
                                std::span<Value> results) {
  const auto products = std::make_shared<StoredValue::Products>(
      StoredValue::Products{x, {targets.begin(), targets.end()}});
  for (size_t index = 0; index < targets.size(); ++index) {
    Value result = targets[index].shape_for(x);
    result.storage = std::make_shared<StoredValue>();
    StoredValue& value = stored(result);
    value.tensor.dtype = dtype_of(targets[index].precision);
    value.products = products;
    value.plane = index;
    results[index] = std::move(result);
  }
}

bool ValueStore::is_adapted(const StoredValue::Products& products) const {
  return std::ranges::any_of(products.targets,
                             [&](const Target& target) { return adapters.adapts(*target.linear); });
}

void ValueStore::compute_products(StoredValue::Products& products) {
  const Value& x = products.input;
  if (is_adapted(products)) read(x);  // Factors take no fused norm.
  const int64_t tokens = operand(x).tensor.size() / x.columns();
  std::vector<Plane> planes;
  for (const Target& target : products.targets) {
    const int64_t columns = target.shape_for(x).columns();
    const Value& result =
        products.results.emplace_back(make(dtype_of(target.precision), tokens, columns));
    planes.push_back(plane(*target.linear, read(result)));
  }
  project(products, planes, Finish::store);
  for (size_t index = 0; index < planes.size(); ++index) {
    const Target& target = products.targets[index];
    if (x.heads > 1) {
      adapters.add_by_head(operand(x).tensor, *target.linear, planes[index].output);
    } else {
      adapters.add(operand(x).tensor, *target.linear, planes[index].output);
    }
    if (target.precision == Precision::residual) centre_write(planes[index].output);
  }
  products.input = {};
}

void ValueStore::project(const StoredValue::Products& products, std::span<const Plane> planes,
                         Finish finish, Nonlinearity f) {
  const Operand input = operand(products.input);
  if (input.tensor.rows == 0) return;
  const auto& targets = products.targets;
  model_.backend.project(
      {.input = input.tensor,
       .norm = input.norm,
       .planes = planes,
       .dtype = model_.dtype,
       .finish = finish,
       .nonlinearity = f,
       .needs_fine_input = std::ranges::count(targets, Precision::fine, &Target::precision) > 0,
       .heads = std::max<int64_t>(products.input.heads, 1)});
  profiler_.charge(*targets.front().linear);
}

Value ValueStore::fuse_activation(Nonlinearity f, const Value& gate, const Value& up) {
  const StoredValue::Products* products = deferred_products(gate);
  if (products == nullptr || products->targets.size() != (up ? 2 : 1) || stored(gate).plane != 0 ||
      products->input.heads > 0 || is_adapted(*products))
    return {};
  if (up && (deferred_products(up) != products || stored(up).plane != 1)) return {};
  const auto is_plain = [](const Target& target) {
    return target.precision == Precision::activation;
  };
  if (!std::ranges::all_of(products->targets, is_plain)) return {};

  Value hidden = make(model_.dtype, operand(products->input).tensor.rows, gate.width, gate.heads);
  Plane planes[2] = {plane(*products->targets[0].linear, read(hidden))};
  if (up) planes[1] = plane(*products->targets[1].linear, {});
  project(*products, std::span(planes).first(products->targets.size()), Finish::activate, f);
  return hidden;
}

bool ValueStore::fuse_sum(Value& sum, const Value& addend) {
  const StoredValue::Products* products = deferred_products(addend);
  if (products == nullptr || products->targets.size() != 1 || products->input.heads > 0 ||
      adjustments_.centre_writes || is_adapted(*products) ||
      stored(addend).tensor.dtype != model_.dtype || stored(sum).tensor.dtype != model_.dtype) {
    return false;
  }
  const Plane only = plane(*products->targets[0].linear, overwrite(sum));
  project(*products, {&only, 1}, Finish::accumulate);
  return true;
}

Plane ValueStore::plane(const LinearSpec& linear, const Tensor& output) const {
  const auto adjusted = adjustments_.biases.find(&linear);
  return {&model_.weights.matrix(linear),
          adjusted != adjustments_.biases.end() ? adjusted->second : model_.weights.bias(linear),
          output};
}

void ValueStore::centre(const Tensor& tensor) {
  model_.backend.normalize(tensor, {.centre = true, .divides = false}, nullptr, tensor);
}

void ValueStore::centre_write(const Tensor& tensor) {
  if (adjustments_.centre_writes) centre(tensor);
}

}  // namespace bitlens
