#pragma once

#include "bitlens/vision.h"
#include "server/openai/parameters.h"

namespace bitlens::server {

/// The pictures of one request, in order.
class Pictures {
 public:
  /// Together they may take `context` tokens.
  Pictures(Model model, int64_t context) : model_(std::move(model)), context_(context) {}

  /// Adds the picture of an `image_url`, which must be a `data:` URL: the server fetches no address
  /// and opens no path.
  void read(const Parameter& image_url);

  /// The prompt for these template variables, with every picture's placeholders.
  std::string render(const ChatTemplate& chat, const OrderedJson& variables) const;

  std::vector<ImageTile> place(std::span<const Token> prompt) const;

 private:
  Model model_;
  int64_t context_;
  int64_t tokens_ = 0;
  std::optional<Vision> vision_;  ///< Set by the first picture.
  std::vector<PreparedImage> images_;
};

}  // namespace bitlens::server
