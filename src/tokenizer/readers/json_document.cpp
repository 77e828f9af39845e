#include "tokenizer/readers/json_document.h"

#include <optional>

#include "base/error.h"
#include "base/text/json_events.h"

namespace bitlens {
namespace {

std::optional<int64_t> as_integer(const JsonScalar& value) {
  if (const auto* negative = std::get_if<int64_t>(&value)) return *negative;
  const auto* natural = std::get_if<uint64_t>(&value);
  if (natural != nullptr && *natural <= INT64_MAX) return static_cast<int64_t>(*natural);
  return std::nullopt;
}

std::optional<double> as_number(const JsonScalar& value) {
  if (const auto* real = std::get_if<double>(&value)) return *real;
  return as_integer(value);
}

/// Puts the entries of the two long lists in a document, and all else in a JSON tree.
class DocumentBuilder final : public JsonListener {
 public:
  explicit DocumentBuilder(TokenizerDocument& document) : document_(document) {}

  void scalar(const JsonScalar& value) override {
    switch (list_) {
      case List::none: tree_.scalar(value); break;
      case List::ids: add_id(value); break;
      case List::scores: add_spelling_or_score(value); break;
      case List::merges: add_merge(value); break;
    }
  }

  void key(std::string_view name) override {
    key_ = name;
    if (list_ == List::none) tree_.key(name);
  }

  void open(JsonContainer container) override {
    const bool is_object = container == JsonContainer::object;
    if (list_ != List::none) {
      if (is_object || list_ == List::ids || pair_size_ != kNotInPair) reject_entry();
      pair_size_ = 0;
      return;
    }
    if (depth_ == 1) in_model_ = key_ == "model" && is_object;
    if (depth_ == 2 && in_model_) {
      if (key_ == "vocab") list_ = is_object ? List::ids : List::scores;
      if (key_ == "merges" && !is_object) list_ = List::merges;
    }
    ++depth_;
    tree_.open(container);
  }

  void close() override {
    if (pair_size_ != kNotInPair) {
      if (pair_size_ != 2) reject_entry();
      pair_size_ = kNotInPair;
      return;
    }
    list_ = List::none;
    --depth_;
    tree_.close();
  }

  JsonField settings() const { return JsonField(tree_.root()); }

 private:
  enum class List { none, ids, scores, merges };

  static constexpr int kNotInPair = -1;

  void add_id(const JsonScalar& value) {
    const std::optional<int64_t> id = as_integer(value);
    if (!id) reject_entry();
    document_.pieces.push_back({key_, *id});
  }

  void add_spelling_or_score(const JsonScalar& value) {
    const auto* spelling = std::get_if<std::string_view>(&value);
    const std::optional<double> score = as_number(value);
    if (pair_size_ == 0 && spelling != nullptr) {
      key_ = *spelling;
    } else if (pair_size_ == 1 && score) {
      document_.pieces.push_back({key_, std::ssize(document_.pieces), *score});
    } else {
      reject_entry();
    }
    ++pair_size_;
  }

  void add_merge(const JsonScalar& value) {
    const auto* spelling = std::get_if<std::string_view>(&value);
    if (spelling == nullptr) reject_entry();
    const std::string_view text = document_.merge_spellings.emplace_back(*spelling);
    if (pair_size_ == kNotInPair) {
      document_.merges.push_back(MergeRule::parse(text));
    } else if (++pair_size_ == 1) {
      document_.merges.push_back({text, {}});
    } else {
      document_.merges.back().right = text;
    }
  }

  [[noreturn]] void reject_entry() const {
    if (list_ == List::merges) fail("model.merges: expected strings or pairs of strings");
    fail("model.vocab: entry {} is neither an id nor a spelling with a score",
         document_.pieces.size());
  }

  TokenizerDocument& document_;
  JsonBuilder<Json> tree_;
  int depth_ = 0;  ///< The containers that are open in `tree_`.
  std::string key_;
  bool in_model_ = false;
  List list_ = List::none;
  int pair_size_ = kNotInPair;  ///< Values read so far of a list's two-element entry.
};

}  // namespace

TokenizerDocument::TokenizerDocument(std::string_view text) {
  DocumentBuilder builder(*this);
  read_json_events(text, builder);
  settings = builder.settings();
  if (!settings.is_object()) settings.expected("a JSON object");
}

}  // namespace bitlens
