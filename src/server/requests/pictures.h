#pragma once

#include "bitlens/vision.h"
#include "server/requests/parameters.h"

namespace bitlens::server {

/// The pictures of one request, in order. The server fetches no address and opens no path.
class Pictures {
 public:
  /// Together they may take `context` tokens.
  Pictures(Model model, int64_t context) : model_(std::move(model)), context_(context) {}

  /// Each adds a picture, and returns the part that stands for it in a message.
  OrderedJson add_data_url(const Parameter& url);
  OrderedJson add_base64(const Parameter& data);

  /// The prompt for a template's variables, with every picture's placeholders.
  std::string render(const ChatTemplate& chat, std::string_view variables) const;

  std::vector<ImageTile> place(std::span<const Token> prompt) const;

 private:
  OrderedJson add(const Parameter& source, std::string_view base64);

  Model model_;
  int64_t context_;
  int64_t tokens_ = 0;
  std::optional<Vision> vision_;  ///< Set by the first picture.
  std::vector<PreparedImage> images_;
};

}  // namespace bitlens::server
