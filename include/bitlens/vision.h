#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bitlens/image.h"
#include "bitlens/model.h"

namespace bitlens {

/// A model's way from pictures to a prompt. Copies are cheap, and one may be used from many
/// threads.
///
///     const Vision vision(model);
///     const std::vector images = {vision.prepare(Image::load("cat.jpg"))};
///     const auto tokens = encode_prompt(model.tokenizer(), vision.expand(text, images));
///     generate(session, tokens, {.tiles = vision.place(tokens, images)});
class Vision {
 public:
  /// Throws, saying why, unless ModelInfo::can_see.
  explicit Vision(Model model);

  /// What stands for the picture with this index in a raw text, such as "<image>".
  std::string marker(int64_t index = 0) const;

  /// Resizes a picture and cuts it into tiles. The first call loads the tower.
  PreparedImage prepare(const Image& image) const;

  /// ChatTemplate::render_json(), for messages whose content may be a list of parts: `{"type":
  /// "image"}` and `{"type": "text", "text": ...}`. The prompt has a marker for each picture.
  std::string render(const ChatTemplate& chat, std::string_view variables) const;

  /// `text`, with each marker replaced by the text of the next picture. Throws unless there are as
  /// many markers as pictures.
  std::string expand(std::string_view text, std::span<const PreparedImage> images) const;

  /// The pictures' tiles, each with its place among the tokens of an expanded text. Throws unless
  /// the placeholders there are just those that the pictures need.
  std::vector<ImageTile> place(std::span<const Token> tokens,
                               std::span<const PreparedImage> images) const;

  /// The tower's activations, in the order of a pass. Each name starts with "vision.", and each
  /// shape with `[tiles, patches]`, or after the projector `[tiles, tokens]`.
  std::vector<std::string> hook_names(const HookOptions& options = {}) const;

  /// The tower's sizes. Its vocabulary and context are 0.
  ModelShape shape() const;

  /// The side of the square of patches that make one token.
  int64_t merge_side() const;

 private:
  Model model_;
  std::string placeholder_text_;
  Token placeholder_ = 0;
};

}  // namespace bitlens
