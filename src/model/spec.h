#pragma once

// A model's mathematics as data. A family fills this in, and the one decoder runs it.

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "model/block.h"

namespace bitlens {

/// A block in its place in a layer: residual += factor · post_norm(block(norm(residual))).
struct Branch {
  std::optional<NormSpec> norm;
  Block block;
  std::optional<NormSpec> post_norm;
  /// It reads the residual as the branch before it did, and without a norm shares that one's.
  bool is_parallel = false;
  float factor = 1;
  std::optional<NormSpec> sum_norm;  ///< Of the new residual, as in BERT. It has `norm`'s hooks.
};

struct LayerSpec {
  std::vector<Branch> branches;
  std::optional<ArraySpec> output_scale;  ///< One number, which multiplies the residual.

  /// Appends a branch.
  Branch& add(std::optional<NormSpec> norm, Block block) {
    return branches.emplace_back(Branch{std::move(norm), std::move(block)});
  }

  /// The layer's block of this kind, or null.
  template <class Kind>
  const Kind* find() const {
    for (const Branch& each : branches) {
      if (const Kind* block = each.block.as<Kind>()) return block;
    }
    return nullptr;
  }

  /// The branch with a block of this kind, which the layer must have.
  template <class Kind>
  Branch& branch() {
    for (Branch& each : branches) {
      if (each.block.as<Kind>() != nullptr) return each;
    }
    throw std::logic_error("the layer has no block of that kind");
  }

  /// The block of this kind, which the layer must have.
  template <class Kind>
  Kind& get() {
    return *branch<Kind>().block.template as<Kind>();
  }
};

/// Layers that pass a residual along, whatever makes that and whatever reads it.
struct StackSpec {
  std::vector<LayerSpec> layers;
  bool residual_exceeds_f16 = false;  ///< Under f16, it and its branches are then held in f32.

  DType residual_dtype(DType dtype) const {
    return residual_exceeds_f16 && dtype == DType::f16 ? DType::f32 : dtype;
  }
};

/// How a draft head takes its input: projection([embedding_norm(embedding) | state_norm(state)]),
/// where the state is what the model's final norm gave for the token before.
struct StateInput {
  NormSpec embedding_norm;
  NormSpec state_norm;
  LinearSpec projection;
};

/// What a classifier makes of a token: scores(f(hidden(x))), where f is tanh or ReLU.
struct ScoringHead {
  std::optional<LinearSpec> hidden;
  bool uses_relu = false;
  LinearSpec scores;  ///< `[labels, width]`
};

/// What a model such as BERT has, whose tokens all see each other. It has no final norm or head.
struct EncoderParts {
  std::optional<LinearSpec> token_types;  ///< A row for each text of a pair.
  NormSpec embedding_norm;
  int64_t first_position = 0;
  int64_t pair_separators = 1;  ///< How many closing tokens stand between the texts of a pair.
  std::optional<ScoringHead> scoring;
};

/// How a checkpoint's tensors are matched with the parts of a spec.
struct TensorRules {
  std::string family;
  /// Endings of the names of tensors that a checkpoint may hold, but that are not weights.
  std::vector<std::string> ignored_tensors;
  /// Starts of the names of tensors that the pass does not use, such as a draft head's.
  std::vector<std::string> ignored_prefixes;
  /// Words between the dots of tensor names, and the words of this spec that they stand for.
  std::map<std::string, std::string, std::less<>> synonyms;
};

/// A decoder: an embedding, a stack and a head.
struct ModelSpec : TensorRules {
  int64_t trained_context = 0;
  LinearSpec embedding;  ///< `[vocabulary, width]`
  float embedding_scale = 1;
  std::optional<LinearSpec> positions;  ///< Learned: `[trained_context, width]`.
  /// Runs once, on the tokens and their embedding. Every block is given its result.
  std::optional<Block> side_input;
  StackSpec stack;
  NormSpec final_norm;
  std::optional<LinearSpec> head;  ///< Absent: tied to the embedding.
  float logit_scale = 1;
  float logit_cap = 0;

  /// The multi-token prediction head, which a checkpoint may lack. It is a decoder with a
  /// `state_input`, and this one's embedding and head.
  std::shared_ptr<const ModelSpec> draft_head;
  std::optional<StateInput> state_input;
  std::optional<EncoderParts> encoder;

  /// A tile's tokens attend to each other both ways, and so must run in one step.
  bool sees_tiles_both_ways = false;
  Token image_filler = 0;  ///< The id that Lookup::id reads for a picture's token.

  int64_t width() const { return embedding.columns; }
  int64_t vocabulary() const { return embedding.rows; }
  int64_t layer_count() const { return std::ssize(stack.layers); }
};

}  // namespace bitlens
