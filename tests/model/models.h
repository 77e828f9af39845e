#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "bitlens/session.h"
#include "support/files.h"

namespace bitlens::testing {

using Logits = std::vector<float>;

/// A tiny checkpoint with tokens and their right logits: a folder of tests/fixtures/models, or a
/// path under tests/fixtures.
struct Case {
  explicit Case(const std::string& name);

  std::filesystem::path model;
  std::vector<Token> tokens;
  Logits logits;
};

/// Tests that run on a Case of every family and container.
class Checkpoints : public ::testing::TestWithParam<const char*> {};

/// Some cases run past the context that they were trained for.
inline int64_t context_for(const Case& pinned) { return std::ssize(pinned.tokens); }

/// Every token's logits, one row after another.
Logits all_logits(Session& session, const std::vector<Token>& tokens);
Logits all_logits(const std::filesystem::path& model, const std::vector<Token>& tokens,
                  const LoadOptions& options = {.dtype = DType::f32, .math = Math::exact});

/// Relative L2 distances of rows from the rows that they should be.
struct RowErrors {
  double median = 0;
  double worst = 0;
};

/// Compares two sets of `rows` rows. If their sizes differ or a value is not finite, both errors
/// are NaN, which is neither under a limit nor over one.
RowErrors row_errors(const Logits& found, const Logits& expected, size_t rows);

/// The worst of row_errors().
double worst_error(const Logits& found, const Logits& expected, size_t rows);

/// A copy of a case's checkpoint that a test may damage.
class EditableModel : public TemporaryFolder {
 public:
  explicit EditableModel(const Case& original);

  /// Applies a JSON merge patch to config.json, in which null removes a key.
  void patch_config(const std::string& patch) const;

  /// Replaces the first `from` in a file by `to`.
  void replace(const std::string& file, const std::string& from, const std::string& to) const;
};

}  // namespace bitlens::testing
