#include "bitlens/vision.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text/strings.h"
#include "engine/images/loaded_tower.h"
#include "engine/loaded_model.h"

namespace bitlens {
namespace {

/// The pieces of `text` between markers. "{}" in `marker` matches any digits.
std::vector<std::string_view> split_at_markers(std::string_view text, std::string_view marker) {
  const size_t hole = marker.find("{}");
  const bool is_numbered = hole != std::string_view::npos;
  const std::string_view opening = marker.substr(0, hole);
  const std::string_view closing = is_numbered ? marker.substr(hole + 2) : "";
  std::vector<std::string_view> pieces;
  size_t start = 0;
  for (size_t at = text.find(opening); at != std::string_view::npos;
       at = text.find(opening, at + 1)) {
    const size_t digits = at + opening.size();
    const size_t end = is_numbered ? text.find_first_not_of("0123456789", digits) : digits;
    if (is_numbered &&
        (end == digits || end == std::string_view::npos || !text.substr(end).starts_with(closing)))
      continue;
    pieces.push_back(text.substr(start, at - start));
    start = end + closing.size();
  }
  pieces.push_back(text.substr(start));
  return pieces;
}

}  // namespace

Vision::Vision(Model model) : model_(std::move(model)) {
  const std::vector<std::string>& spellings = loaded_part(model_).tower().spec().placeholders;
  for (const std::string& spelling : spellings) {
    const std::vector<Token> tokens = model_.tokenizer().encode(spelling, {.add_special = false});
    if (tokens.size() != 1 || tokens[0] >= model_.info().shape.vocabulary) continue;
    placeholder_text_ = spelling;
    placeholder_ = tokens[0];
    return;
  }
  fail("{}: its tokenizer lacks {}, which the vision tower needs", loaded_part(model_).path,
       spellings.front());
}

std::string Vision::marker(int64_t index) const {
  return replace_substrings(loaded_part(model_).tower().spec().marker, "{}",
                            std::to_string(index + 1));
}

PreparedImage Vision::prepare(const Image& image) const {
  check_image_size(image.width, image.height);
  if (std::ssize(image.pixels) != 3 * image.width * image.height) {
    fail("expected {} by {} pixels of three bytes, found {} bytes", image.width, image.height,
         image.pixels.size());
  }
  LoadedModel& loaded = loaded_part(model_);
  LoadedTower& tower = loaded.tower();
  PreparedImage prepared = tower.spec().cut(image, placeholder_text_);
  if (tower.most_tokens() > 0 && prepared.tokens() > tower.most_tokens()) {
    fail("this model needs {} tokens for the picture, and they are capped at {}", prepared.tokens(),
         tower.most_tokens());
  }
  if (tower.is_loaded()) return prepared;
  const std::lock_guard lock(loaded.backend_mutex);
  tower.weights(*loaded.backend);
  return prepared;
}

std::string Vision::render(const ChatTemplate& chat, std::string_view variables) const {
  OrderedJson flat = parse_ordered_json(variables);
  int64_t images = 0;
  const std::vector<OrderedJsonField> messages =
      OrderedJsonField::parse(variables)["messages"].elements();
  for (size_t index = 0; index < messages.size(); ++index) {
    const OrderedJsonField& message = messages[index];
    if (!message["content"].is_array()) continue;
    std::string text;
    for (const OrderedJsonField& part : message["content"].elements())
      text += part["type"].equals("image") ? marker(images++) : part["text"].string();
    flat["messages"][index]["content"] = text;
  }
  // A template that knows nothing of pictures refuses a list of parts, or prints it.
  try {
    std::string prompt = chat.render_json(variables);
    if (std::ssize(split_at_markers(prompt, loaded_part(model_).tower().spec().marker)) > images)
      return prompt;
  } catch (const Error&) {
    return chat.render_json(dump_json(flat));
  }
  return chat.render_json(dump_json(flat));
}

std::string Vision::expand(std::string_view text, std::span<const PreparedImage> images) const {
  const std::vector<std::string_view> pieces =
      split_at_markers(text, loaded_part(model_).tower().spec().marker);
  if (pieces.size() != images.size() + 1) {
    fail("expected {} once in the text for each picture: found {} of them, and {} pictures",
         marker(), pieces.size() - 1, images.size());
  }
  std::string expanded(pieces[0]);
  for (size_t index = 0; index < images.size(); ++index)
    expanded.append(images[index].text).append(pieces[index + 1]);
  return expanded;
}

std::vector<ImageTile> Vision::place(std::span<const Token> tokens,
                                     std::span<const PreparedImage> images) const {
  int64_t needed = 0;
  for (const PreparedImage& image : images) needed += image.tokens();
  if (const int64_t found = std::ranges::count(tokens, placeholder_); found != needed)
    fail("the pictures need the token {} {} times, and the prompt has {}", placeholder_text_,
         needed, found);
  std::vector<ImageTile> placed;
  auto next = tokens.begin();
  for (size_t index = 0; index < images.size(); ++index) {
    for (ImageTile tile : images[index].tiles) {
      next = std::find(next, tokens.end(), placeholder_);
      tile.image = static_cast<int64_t>(index);
      tile.first = next - tokens.begin();
      if (std::count(next, next + tile.tokens(), placeholder_) != tile.tokens())
        fail("the placeholders from token {} on are broken by other tokens", tile.first);
      next += tile.tokens();
      placed.push_back(std::move(tile));
    }
  }
  return placed;
}

std::vector<std::string> Vision::hook_names(const HookOptions& options) const {
  return loaded_part(model_).tower().sites().names(options);
}

ModelShape Vision::shape() const {
  const LoadedTower& tower = loaded_part(model_).tower();
  ModelShape shape = shape_of(tower.inventory());
  shape.family = tower.spec().tower.family;
  shape.width = tower.spec().tower.embedding.projection.rows;
  return shape;
}

int64_t Vision::merge_side() const {
  return loaded_part(model_).tower().spec().tower.projector.side;
}

}  // namespace bitlens
