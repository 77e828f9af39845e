#pragma once

// Two formats can hold one model with some matrices arranged differently.

#include <map>
#include <set>

#include "bitlens/array.h"
#include "model/module_index.h"

namespace bitlens {

/// Where the other checkpoint arranges a model otherwise than the reference.
class Arrangements {
 public:
  /// `other` must outlive it.
  Arrangements(const ModelSpec& reference, const ModelSpec& other);

  /// Whether this matrix of the other's cannot take the place of the reference's.
  bool differs(const LinearSpec* linear) const { return linears_.contains(linear); }

  /// The rows and columns of a module of the other's, were it arranged as the reference's is.
  std::pair<int64_t, int64_t> shape_in_reference(const Module& module) const;

  /// The reference's activation at a hook, with its heads in the other's order.
  Array in_others_order(const std::string& hook, const Array& activation) const;

 private:
  /// A token's values as `[rows, columns, width]`, of which the other swaps the first two axes.
  struct Grid {
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t width = 0;
  };

  void note_value_heads(int64_t layer, const Block& reference, const Block& other);
  void note_latent_keys(const Block& reference, const Block& other);

  std::set<const LinearSpec*> linears_;
  std::map<const LinearSpec*, std::pair<int64_t, int64_t>> shapes_;
  std::map<std::string, Grid> grids_;
};

}  // namespace bitlens
