#pragma once

// A model's way from a picture to its tokens, as data. A tower's file fills this in.

#include <array>
#include <functional>

#include "families/family.h"
#include "forward/tower.h"
#include "image/resize.h"

namespace bitlens {

/// How a patch of pixels becomes a row of the tower's input.
struct PixelFormat {
  int64_t patch = 1;   ///< Its side.
  int64_t frames = 1;  ///< A video model takes so many copies of it.
  bool has_channel_last = false;
  std::array<std::array<float, 256>, 3> levels{};  ///< What each value of each channel stands for.
  std::vector<float> mean;                         ///< Of the levels, for an mmproj to record.
  std::vector<float> deviation;

  int64_t width() const { return 3 * frames * patch * patch; }

  /// A value's place in the row.
  int64_t index(int64_t channel, int64_t frame, int64_t y, int64_t x) const {
    const int64_t within = (frame * patch + y) * patch + x;
    return has_channel_last ? 3 * within + channel : channel * frames * patch * patch + within;
  }
};

/// `[rows, to.width()]`, from a kernel of `[rows, from.width()]`. Its frames start at
/// `first_frame`.
std::vector<float> reorder_kernel(std::span<const float> kernel, const PixelFormat& from,
                                  const PixelFormat& to, int64_t first_frame);

struct VisionSpec {
  TowerSpec tower;
  PixelFormat pixels;
  /// What a chat template writes for a picture. "{}" stands for its number, from 1.
  std::string marker;
  /// The token that holds each place of a picture: the first of these that the model has.
  std::vector<std::string> placeholders;
  /// Resizes a picture, cuts it into tiles, and spells its text with `placeholder`.
  std::function<PreparedImage(const Image& image, std::string_view placeholder)> cut;
  /// The most tokens of a tile, for a decoder that must run them in one step.
  int64_t most_tile_tokens = 0;

  // Writing.

  /// An mmproj's keys, beyond those that every tower has. Empty: llama.cpp has no such tower.
  std::map<std::string, GgufValue> mmproj_keys;
  /// What the decoder's GGUF file must say of the tower, after its architecture's prefix.
  std::map<std::string, int64_t> decoder_counts;
  std::vector<MlxTraits::Renaming> mlx_renamings;  ///< Of parts of any tensor's name, in order.

  /// The side of a token, in pixels.
  int64_t token_side() const { return pixels.patch * tower.projector.side; }
};

/// What a tower is described from, in transformers' terms whatever the container.
struct TowerSource {
  /// The tower's and the projector's tensors, less wrappers such as "vision_tower." and "v.". Its
  /// config is the model's `vision_config`.
  Checkpoint checkpoint;
  std::string kind;  ///< The model's `model_type`, or an mmproj's projector type.
  Config model;      ///< The model's other settings.
  Config processor;  ///< The image processor's.
  int64_t text_width = 0;
  int64_t most_tokens = 0;  ///< Of a picture.

  bool is_gguf() const { return checkpoint.naming == Checkpoint::Naming::gguf; }

  /// A module's weight, or a tensor of just that name. Null if there is none.
  const StoredTensor* find(const ModuleName& name) const;

  /// One extent of such a tensor, which must be there.
  int64_t extent(const ModuleName& name, size_t axis) const;
};

}  // namespace bitlens
