#include "hub/listing.h"

#include "base/error.h"
#include "base/log.h"
#include "base/text/json_field.h"
#include "base/text/strings.h"

namespace bitlens::hub {
namespace {

struct Page {
  JsonField content;
  std::string next_url;
};

/// The address in `Link: <address>; rel="next"`, or nothing on the last page.
std::string next_page_url(const Headers& headers) {
  const auto link = headers.find("LINK");
  if (link == headers.end()) return "";
  const std::string& text = link->second;
  const size_t relation = text.find("rel=\"next\"");
  if (relation == std::string::npos) return "";
  const size_t open = text.rfind('<', relation);
  const size_t close = text.rfind('>', relation);
  if (open == std::string::npos || close == std::string::npos || close < open) return "";
  return text.substr(open + 1, close - open - 1);
}

[[noreturn]] void reject_answer(const HttpClient& client, std::string_view reason) {
  throw Unavailable(
      fmt::format("{} did not answer as a model hub does: {}", client.settings().endpoint, reason));
}

Page get_page(HttpClient& client, const std::string& url, int attempts) {
  constexpr uint64_t kLargestPage = 64 << 20;
  std::string body;
  const auto append = [&](uint64_t offset, std::string_view bytes) {
    if (offset > kLargestPage) reject_answer(client, "the answer is too long");
    body.resize(offset);
    body += bytes;
  };
  const Headers headers = client.get({.url = url,
                                      .timeout_seconds = client.settings().listing_timeout_seconds,
                                      .attempts = attempts,
                                      .on_bytes = append});
  try {
    return {JsonField::parse(body), next_page_url(headers)};
  } catch (const Error&) {
    reject_answer(client, "the answer is not JSON");
  }
}

void add_entry(Listing& listing, const JsonField& entry) {
  if (entry["type"].string() != "file") return;
  const std::string path = entry["path"].string();
  if (!is_contained_path(path)) {
    log(LogLevel::warning, "ignoring the hub's file '{}', whose name is unsafe", path);
    return;
  }
  const bool in_lfs = entry["lfs"].is_object();
  const JsonField content = in_lfs ? entry["lfs"] : entry;
  std::string hash(content["oid"].string_or(""));
  if (!is_hash(hash, in_lfs ? kSha256Digits : kSha1Digits)) hash.clear();
  listing.files[path] = {path, static_cast<uint64_t>(content["size"].integer(0, INT64_MAX)), hash};
}

}  // namespace

Listing list_repository(HttpClient& client, const ModelName& name, int attempts) {
  constexpr int kMostPages = 200;
  const std::string api =
      fmt::format("{}/api/models/{}", client.settings().endpoint, name.repository);
  const std::string revision_url = fmt::format(
      "{}/revision/{}", api, replace_substrings(escape_url_path(name.revision), "/", "%2F"));
  try {
    Listing listing;
    const Page revision = get_page(client, revision_url, attempts);
    listing.commit = revision.content["sha"].string();
    if (!is_hash(listing.commit, kSha1Digits)) reject_answer(client, "the commit is not a hash");

    // Asking by commit keeps the pages consistent if the branch moves meanwhile.
    std::string url = fmt::format("{}/tree/{}?recursive=true", api, listing.commit);
    for (int pages = 0; !url.empty(); ++pages) {
      if (pages == kMostPages) reject_answer(client, "the list of files does not end");
      const Page page = get_page(client, url, attempts);
      for (const JsonField& entry : page.content.elements()) add_entry(listing, entry);
      url = page.next_url;
    }
    return listing;
  } catch (const JsonError& error) {
    reject_answer(client, error.what());
  }
}

std::set<std::string> read_shard_names(const std::filesystem::path& index) {
  const JsonField content = read_json_file(index);
  std::set<std::string> shards;
  with_context(index.string(), [&] {
    for (const auto& [tensor, shard] : content["weight_map"].members())
      shards.insert(shard.string());
  });
  return shards;
}

}  // namespace bitlens::hub
