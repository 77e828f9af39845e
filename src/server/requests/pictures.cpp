#include "server/requests/pictures.h"

#include <mutex>
#include <nlohmann/json.hpp>

#include "base/text/base64.h"
#include "server/requests/prompts.h"

namespace bitlens::server {

OrderedJson Pictures::add_data_url(const Parameter& url) {
  const std::string_view text = url.string();
  const std::string_view head = text.substr(0, text.find(','));
  if (!head.starts_with("data:") || !head.ends_with(";base64") || head == text)
    url.refuse(
        "expected a data: URL in base64, as this server fetches no address and opens no file");
  return add(url, text.substr(head.size() + 1));
}

OrderedJson Pictures::add_base64(const Parameter& data) { return add(data, data.string()); }

OrderedJson Pictures::add(const Parameter& source, std::string_view base64) {
  if (!vision_) source.blame([&] { vision_.emplace(model_); });
  const std::optional<std::string> bytes = decode_base64(base64);
  if (!bytes) source.refuse("its data is not base64");

  // A small file can hold a huge picture, so only one is ever in memory at its full size.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  images_.push_back(source.blame([&] { return vision_.value().prepare(Image::decode(*bytes)); }));
  tokens_ += images_.back().tokens();
  check_prompt_size(source, tokens_, context_);
  return {{"type", "image"}};
}

std::string Pictures::render(const ChatTemplate& chat, std::string_view variables) const {
  if (!vision_) return chat.render_json(variables);
  return vision_->expand(vision_->render(chat, variables), images_);
}

std::vector<ImageTile> Pictures::place(std::span<const Token> prompt) const {
  return vision_ ? vision_->place(prompt, images_) : std::vector<ImageTile>();
}

}  // namespace bitlens::server
