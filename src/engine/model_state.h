#pragma once

#include <exception>

#include "bitlens/error.h"
#include "engine/loaded_model.h"

namespace bitlens {

/// What was read beside the weights, or why it could not be. That is an error only once it is used.
template <class Content>
class Companion {
 public:
  template <class Read>
  explicit Companion(const Read& read) {
    try {
      content_.emplace(read());
    } catch (const Error&) {
      failure_ = std::current_exception();
    }
  }

  const Content& get() const {
    if (failure_) std::rethrow_exception(failure_);
    return *content_;
  }

 private:
  std::optional<Content> content_;
  std::exception_ptr failure_;
};

/// The files of a checkpoint that turn text into tokens. They are read with the weights, as they
/// may have changed by the time that they are needed.
struct TextFiles {
  explicit TextFiles(const std::filesystem::path& path)
      : tokenizer([&] { return Tokenizer::load(path); }),
        chat_template([&] { return ChatTemplate::load(path); }) {}

  Companion<Tokenizer> tokenizer;
  Companion<std::optional<ChatTemplate>> chat_template;
};

struct Model::State : LoadedModel {
  State(const std::string& source, std::unique_ptr<const ModelSpec> described,
        const StoredWeights& stored, const LoadOptions& options, TextFiles files,
        const LoadedModel* host)
      : LoadedModel(source, *described, stored, options, host),
        owned_spec(std::move(described)),
        text_files(std::move(files)) {}

  std::unique_ptr<const ModelSpec> owned_spec;
  TextFiles text_files;
};

}  // namespace bitlens
