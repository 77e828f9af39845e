// /v1/embeddings and /v1/rerank

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "server/requests/internals.h"
#include "server/requests/prompts.h"
#include "server/routes.h"

namespace bitlens::server {
namespace {

constexpr size_t kMostTexts = 2048;  // As at OpenAI.

/// The texts of a request, and their tokens as far as the model reads them.
class Texts {
 public:
  explicit Texts(const Embedder& embedder) : embedder_(embedder) {}

  /// A text, or its tokens. `others` tokens come with it, such as a query's.
  void add(const Parameter& given, int64_t others = 0) {
    const Tokenizer& tokenizer = embedder_.tokenizer();
    if (texts_.size() == kMostTexts)
      given.refuse(fmt::format("expected at most {} texts", kMostTexts));
    texts_.push_back(given.is_array() ? text_of(given) : given.string());
    check_text_size(given, texts_.back(), tokenizer, kMostTokenized);
    lengths_.push_back(std::min(std::ssize(tokenizer.encode(texts_.back())) + others,
                                embedder_.settings().most_tokens));
  }

  /// The rows of `run` for each group of texts in turn. Between groups, replies have their turn.
  std::vector<float> rows(const std::function<Array(std::span<const std::string>)>& run,
                          const std::function<bool()>& has_left) const {
    std::vector<float> all;
    for (size_t first = 0, end = 0; first < texts_.size(); first = end) {
      if (has_left()) throw ApiError(499, "the client has left");
      for (int64_t room = embedder_.info().batch_size; end < texts_.size() && room > 0;)
        room -= lengths_[end++];
      const Array group = run(std::span(texts_).subspan(first, end - first));
      all.insert(all.end(), group.values.begin(), group.values.end());
    }
    return all;
  }

  const std::vector<std::string>& texts() const { return texts_; }

  OrderedJson usage() const {
    const int64_t tokens = std::accumulate(lengths_.begin(), lengths_.end(), int64_t{0});
    return {{"prompt_tokens", tokens}, {"total_tokens", tokens}};
  }

 private:
  /// The text that gives these tokens, with or without those that the tokenizer adds to any text.
  std::string text_of(const Parameter& given) const {
    const Tokenizer& tokenizer = embedder_.tokenizer();
    const std::vector<Token> tokens = read_tokens(given, tokenizer.size());
    for (const bool shows_special : {false, true}) {
      std::string text = tokenizer.decode(tokens, shows_special);
      check_text_size(given, text, tokenizer, kMostTokenized);
      if (tokenizer.encode(text) == tokens ||
          tokenizer.encode(text, {.add_special = false}) == tokens)
        return text;
    }
    given.refuse("this model's tokenizer does not make these tokens of any text; send the text");
  }

  const Embedder& embedder_;
  std::vector<std::string> texts_;
  std::vector<int64_t> lengths_;
};

void scale_to_unit_length(std::span<float> row) {
  const double length = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
  for (float& value : row) value = static_cast<float>(value / std::max(length, 1e-12));
}

}  // namespace

OrderedJson embed_texts(const Embedder& embedder, const std::string& name, const Parameter& root,
                        const std::function<bool()>& has_left) {
  Parameters body(root);
  body.ignore({"model", "user"});
  const int64_t width = embedder.info().shape.width;
  const int64_t kept = body["dimensions"].integer(1, width, width);
  const std::string_view encoding = body["encoding_format"].string_or("float");
  if (encoding != "float" && encoding != "base64")
    body["encoding_format"].expected("float or base64");
  const std::string_view prompt = body["prompt_name"].string_or("");
  const Parameter input = any_spelling(body, {"input", "content"});
  refuse_unread(body);
  if (input.size() == 0) input.expected("a text, or a list of them");
  const bool is_list = input.is_array() && !input.element(0).is_number();
  Texts texts(embedder);
  for (const Parameter& text : is_list ? items_of(input) : std::vector{input}) texts.add(text);

  std::vector<float> rows =
      texts.rows([&](auto group) { return embedder.embed(group, prompt); }, has_left);
  OrderedJson data;
  for (size_t index = 0; index < texts.texts().size(); ++index) {
    const std::span row = std::span(rows).subspan(index * width, kept);
    if (kept < width && embedder.settings().normalizes) scale_to_unit_length(row);
    data.push_back(
        {{"object", "embedding"},
         {"index", index},
         {"embedding", encoding == "base64" ? OrderedJson(encode_floats(row))
                                            : OrderedJson(std::vector(row.begin(), row.end()))}});
  }
  return {{"object", "list"}, {"data", std::move(data)}, {"model", name}, {"usage", texts.usage()}};
}

OrderedJson rerank_texts(const Embedder& reranker, const std::string& name, const Parameter& root,
                         const std::function<bool()>& has_left) {
  constexpr size_t kLongestQuery = 1 << 16;  // It is tokenized again for each document.
  Parameters body(root);
  body.ignore({"model", "user"});
  const std::string query = body["query"].string();
  if (query.size() > kLongestQuery)
    body["query"].expected(fmt::format("at most {} bytes", kLongestQuery));
  const Parameter documents = any_spelling(body, {"documents", "texts"});
  const auto most = static_cast<size_t>(body["top_n"].integer(0, INT32_MAX, INT32_MAX));
  const bool returns_texts =
      any_spelling(body, {"return_documents", "return_text"}).boolean_or(false);
  refuse_unread(body);
  if (documents.size() == 0) documents.expected("a list of texts");
  const int64_t query_tokens =
      std::ssize(reranker.tokenizer().encode(query, {.add_special = false})) + 1;
  Texts texts(reranker);
  for (const Parameter& document : items_of(documents))
    texts.add(document.is_object() ? document["text"] : document, query_tokens);

  const std::vector<float> rows =
      texts.rows([&](auto group) { return reranker.score(query, group); }, has_left);
  // Of several labels, the last is the relevant one.
  const auto score_of = [&](size_t index) {
    return rows[(index + 1) * reranker.settings().labels - 1];
  };
  std::vector<size_t> order(texts.texts().size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), score_of);
  OrderedJson results = OrderedJson::array();
  for (const size_t index : std::span(order).first(std::min(most, order.size()))) {
    results.push_back({{"index", index}, {"relevance_score", score_of(index)}});
    if (returns_texts) results.back()["document"] = {{"text", texts.texts()[index]}};
  }
  return {{"object", "list"},
          {"results", std::move(results)},
          {"model", name},
          {"usage", texts.usage()}};
}

}  // namespace bitlens::server
