#pragma once

// How an activation is named for hooks, and the names that belong to no one block.

#include <string_view>

#include "bitlens/hooks.h"

namespace bitlens {

/// One of HookOptions, under TransformerLens's name.
struct HookFlag {
  std::string_view name;
  bool HookOptions::*is_on = nullptr;
};

/// An activation that hooks can read and edit.
struct HookPoint {
  /// TransformerLens's, less "blocks.N." in a layer. Empty: it is never hooked.
  std::string_view name;
  /// Its shape has one axis for all its rows, in place of those for sequences, tokens and heads.
  bool is_flat = false;
  HookFlag needs;         ///< The option without which it does not exist, if any.
  bool is_listed = true;  ///< If not, only its name reaches it, and a cache of everything lacks it.
};

struct NormPoints {
  HookPoint scale;       ///< The divisor.
  HookPoint normalized;  ///< Before the gain.
  HookPoint output;      ///< After the gain.
};

struct AttentionPoints {
  HookPoint scores;
  HookPoint pattern;
};

/// In their names, "{}" stands for the expert's number.
struct ExpertPoints {
  HookPoint gate;
  HookPoint up;
  HookPoint hidden;
};

/// What the norms and activations around a block are called.
struct BranchNames {
  HookPoint residual;  ///< The residual that another branch of the layer has left.
  HookPoint input;     ///< The branch's own copy of the residual.
  std::string_view norm;
  NormPoints norm_points;
  std::string_view post_norm;
  NormPoints post_norm_points;
  HookPoint output;  ///< What is added to the residual.
};

/// Around a block that mixes tokens, as attention does.
inline constexpr BranchNames kMixerBranch{
    .input = {.name = "ln1.hook_in", .is_listed = false},
    .norm = "ln1",
    .norm_points = {{"ln1.hook_scale"},
                    {"ln1.hook_normalized"},
                    {.name = "ln1.hook_out", .is_listed = false}},
    .post_norm = "ln1_post",
    .post_norm_points = {{"ln1_post.hook_scale"}, {"ln1_post.hook_normalized"}},
    .output = {"hook_attn_out"}};

/// Around a block that takes each token alone, as an MLP does.
inline constexpr BranchNames kFeedForwardBranch{
    .residual = {"hook_resid_mid"},
    .input = {.name = "hook_mlp_in", .needs = {"use_hook_mlp_in", &HookOptions::mlp_in}},
    .norm = "ln2",
    .norm_points = {{"ln2.hook_scale"},
                    {"ln2.hook_normalized"},
                    {.name = "ln2.hook_out", .is_listed = false}},
    .post_norm = "ln2_post",
    .post_norm_points = {{"ln2_post.hook_scale"}, {"ln2_post.hook_normalized"}},
    .output = {"hook_mlp_out"}};

inline constexpr HookPoint kEmbedPoint{"hook_embed"};
inline constexpr HookPoint kPositionsPoint{"hook_pos_embed"};
inline constexpr HookPoint kResidPrePoint{"hook_resid_pre"};
inline constexpr HookPoint kResidPostPoint{"hook_resid_post"};
inline constexpr NormPoints kFinalNormPoints{
    {"ln_final.hook_scale"}, {"ln_final.hook_normalized"}, {"unembed.hook_in"}};
inline constexpr HookPoint kUnembedPoint{"unembed.hook_out"};

}  // namespace bitlens
