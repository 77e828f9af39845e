#include "tokenizer/readers/json_document.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"

namespace bitlens {
namespace {

/// Receives the parser's events. It builds a JSON tree, except inside the two long lists.
class DocumentBuilder final : public nlohmann::json_sax<Json> {
 public:
  DocumentBuilder(Json& root, TokenizerDocument& document) : root_(root), document_(document) {}

  bool null() override { return add_scalar(nullptr); }
  bool boolean(bool value) override { return add_scalar(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool number_integer(number_integer_t value) override { return add_scalar(value); }
  bool number_unsigned(number_unsigned_t value) override { return add_scalar(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override {
    return add_scalar(value);
  }

  bool string(string_t& value) override {
    if (list_ == List::none) return add_scalar(value);
    if (list_ == List::merges) {
      add_merge_string(document_.merge_spellings.emplace_back(value));
    } else if (pair_size_ == 0) {
      key_ = value;
      ++pair_size_;
    } else {
      reject_entry();
    }
    return true;
  }

  bool key(string_t& value) override {
    key_ = value;
    return true;
  }

  bool start_object(size_t /*size*/) override {
    if (list_ != List::none) reject_entry();
    return open(Json::object());
  }

  bool start_array(size_t /*size*/) override {
    if (list_ == List::none) return open(Json::array());
    if (list_ == List::ids || pair_size_ != kNotInPair) reject_entry();
    pair_size_ = 0;
    return true;
  }

  bool end_object() override { return close(); }

  bool end_array() override {
    if (pair_size_ == kNotInPair) return close();
    if (pair_size_ != 2) reject_entry();
    pair_size_ = kNotInPair;
    return true;
  }

  bool parse_error(size_t /*offset*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view message = error.what();  // "[json.exception.NAME] what happened"
    fail("invalid JSON: {}", message.substr(message.find("] ") + 2, 200));
  }

 private:
  enum class List { none, ids, scores, merges };

  static constexpr int kNotInPair = -1;

  Json& add_to_tree(Json value) {
    if (containers_.empty()) return root_ = std::move(value);
    Json& parent = *containers_.back();
    if (parent.is_array()) return parent.emplace_back(std::move(value));
    return parent[key_] = std::move(value);
  }

  bool add_scalar(Json value) {
    std::vector<TokenizerDocument::Piece>& pieces = document_.pieces;
    if (list_ == List::none) {
      add_to_tree(std::move(value));
    } else if (list_ == List::ids && value.is_number_integer()) {
      pieces.push_back({key_, value.get<int64_t>()});
    } else if (list_ == List::scores && pair_size_ == 1 && value.is_number()) {
      pieces.push_back({key_, static_cast<int64_t>(pieces.size()), value.get<double>()});
      ++pair_size_;
    } else {
      reject_entry();
    }
    return true;
  }

  void add_merge_string(std::string_view text) {
    if (pair_size_ == kNotInPair) {
      document_.merges.push_back(MergeRule::parse(text));
    } else if (++pair_size_ == 1) {
      document_.merges.push_back({text, {}});
    } else {
      document_.merges.back().right = text;
    }
  }

  bool open(Json container) {
    if (containers_.size() == 1) in_model_ = key_ == "model" && container.is_object();
    if (containers_.size() == 2 && in_model_) {
      if (key_ == "vocab") list_ = container.is_object() ? List::ids : List::scores;
      if (key_ == "merges" && container.is_array()) list_ = List::merges;
    }
    containers_.push_back(&add_to_tree(std::move(container)));
    return true;
  }

  bool close() {
    list_ = List::none;
    containers_.pop_back();
    return true;
  }

  [[noreturn]] void reject_entry() const {
    if (list_ == List::merges) fail("model.merges: expected strings or pairs of strings");
    fail("model.vocab: entry {} is neither an id nor a spelling with a score",
         document_.pieces.size());
  }

  Json& root_;
  TokenizerDocument& document_;
  std::vector<Json*> containers_;  ///< Those still open, outermost first.
  std::string key_;
  bool in_model_ = false;
  List list_ = List::none;
  int pair_size_ = kNotInPair;  ///< Values read so far of a list's two-element entry.
};

}  // namespace

TokenizerDocument::TokenizerDocument(std::string_view text) {
  check_json_extent(text);
  Json root;
  DocumentBuilder builder(root, *this);
  Json::sax_parse(text, &builder);
  if (!root.is_object()) fail("expected a JSON object, found {}", root.type_name());
  settings = JsonField(std::move(root));
}

}  // namespace bitlens
