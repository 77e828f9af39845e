#include "hub/listing.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "hub/names.h"

namespace bitlens::hub {
namespace {

struct Page {
  Json content;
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
    return {parse_json(body), next_page_url(headers)};
  } catch (const Error&) {
    reject_answer(client, "the answer is not JSON");
  }
}

void add_entry(Listing& listing, const Json& entry) {
  if (entry.at("type").get<std::string>() != "file") return;
  const std::string path = entry.at("path").get<std::string>();
  if (!is_contained_path(path)) {
    log(LogLevel::warning, "ignoring the hub's file '{}', whose name is unsafe", path);
    return;
  }
  const bool in_lfs = entry.contains("lfs") && entry.at("lfs").is_object();
  const Json& content = in_lfs ? entry.at("lfs") : entry;
  std::string hash = content.value("oid", "");
  if (!is_hash(hash, in_lfs ? kSha256Digits : kSha1Digits)) hash.clear();
  listing.files[path] = {path, content.at("size").get<uint64_t>(), hash};
}

}  // namespace

Listing list_repository(HttpClient& client, const std::string& repository, int attempts) {
  constexpr int kMostPages = 200;
  const std::string api = fmt::format("{}/api/models/{}", client.settings().endpoint, repository);
  try {
    Listing listing;
    const Page revision = get_page(client, api + "/revision/main", attempts);
    listing.commit = revision.content.at("sha").get<std::string>();
    if (!is_hash(listing.commit, kSha1Digits)) reject_answer(client, "the commit is not a hash");

    // Asking by commit keeps the pages consistent if the branch moves meanwhile.
    std::string url = fmt::format("{}/tree/{}?recursive=true", api, listing.commit);
    for (int pages = 0; !url.empty(); ++pages) {
      if (pages == kMostPages) reject_answer(client, "the list of files does not end");
      const Page page = get_page(client, url, attempts);
      for (const Json& entry : page.content) add_entry(listing, entry);
      url = page.next_url;
    }
    return listing;
  } catch (const Json::exception& error) {
    reject_answer(client, error.what());
  }
}

std::set<std::string> read_shard_names(const std::filesystem::path& index) {
  const Json content = read_json_object(index);
  std::set<std::string> shards;
  for (const Json& shard : content.value("weight_map", Json::object())) {
    if (!shard.is_string()) fail("{}: expected file names in weight_map", index.string());
    shards.insert(shard.get<std::string>());
  }
  return shards;
}

}  // namespace bitlens::hub
