#include "server/page/page.h"

#include <utility>

namespace bitlens::server {
namespace {

const std::pair<std::string_view, const char*> kPageFiles[] = {
#include "page_files.inc"
};

}  // namespace

std::optional<Document> find_page_file(std::string_view path) {
  constexpr std::string_view kFolder = "/page/";
  if (path == "/") path = "/page/index.html";
  for (const auto& [name, content] : kPageFiles) {
    if (!path.starts_with(kFolder) || path.substr(kFolder.size()) != name) continue;
    if (name.ends_with(".js")) return Document{content, "text/javascript; charset=utf-8"};
    return Document{
        content, name.ends_with(".css") ? "text/css; charset=utf-8" : "text/html; charset=utf-8"};
  }
  return std::nullopt;
}

}  // namespace bitlens::server
