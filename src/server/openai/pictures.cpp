#include "server/openai/pictures.h"

#include <mutex>
#include <nlohmann/json.hpp>

#include "base/text/base64.h"
#include "server/openai/exchange.h"

namespace bitlens::server {
namespace {

std::string read_data_url(const Parameter& url) {
  const std::string_view text = url.string();
  const std::string_view head = text.substr(0, text.find(','));
  if (!head.starts_with("data:") || !head.ends_with(";base64") || head == text)
    url.refuse(
        "expected a data: URL in base64, as this server fetches no address and opens no file");
  std::optional<std::string> bytes = decode_base64(text.substr(head.size() + 1));
  if (!bytes) url.refuse("its data is not base64");
  return std::move(*bytes);
}

}  // namespace

void Pictures::read(const Parameter& image_url) {
  // Some clients give the URL in place of the object.
  Parameters fields(image_url.is_string() ? Parameter() : image_url);
  const Parameter url = image_url.is_string() ? image_url : fields["url"];
  fields.ignore({"detail"});
  refuse_unread(fields);
  if (!vision_) image_url.blame([&] { vision_.emplace(model_); });
  const std::string bytes = read_data_url(url);

  // A small file can hold a huge picture, so only one is ever in memory at its full size.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  images_.push_back(url.blame([&] { return vision_.value().prepare(Image::decode(bytes)); }));
  tokens_ += images_.back().tokens();
  check_prompt_size(url, tokens_, context_);
}

std::string Pictures::render(const ChatTemplate& chat, const OrderedJson& variables) const {
  if (!vision_) return chat.render_json(dump_json(variables));
  return vision_->expand(vision_->render(chat, dump_json(variables)), images_);
}

std::vector<ImageTile> Pictures::place(std::span<const Token> prompt) const {
  return vision_ ? vision_->place(prompt, images_) : std::vector<ImageTile>();
}

}  // namespace bitlens::server
