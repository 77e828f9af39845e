// /v1/completions

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text/utf8.h"
#include "server/openai/exchange.h"

namespace bitlens::server {
namespace {

constexpr int64_t kDefaultLength = 16;

struct Prompt {
  std::string text;
  std::vector<Token> tokens;
};

class CompletionWriter final : public ChoiceWriter {
 public:
  CompletionWriter(Tokenizer tokenizer, std::vector<Prompt> echoed, const Exchange& exchange)
      : tokenizer_(std::move(tokenizer)),
        echoed_(std::move(echoed)),
        choices_per_prompt_(exchange.choices_per_prompt),
        is_scored_(exchange.requests[0].alternatives.has_value()),
        offsets_(exchange.requests.size()) {}

  OrderedJson write(const Update& update) override {
    std::string text = update.text;
    OrderedJson scores;
    if (is_scored_) {
      for (const char* list : {"tokens", "token_logprobs", "top_logprobs", "text_offset"})
        scores[list] = OrderedJson::array();
    }
    std::optional<int64_t>& offset = offsets_[update.request];
    if (!offset && !echoed_.empty()) {
      const Prompt& prompt = echoed_[update.request / choices_per_prompt_];
      text.insert(0, prompt.text);
      if (is_scored_) list_prompt(prompt, update.prompt_scores, scores);
      offset = count_character_starts(prompt.text);
    }
    offset = offset.value_or(0);
    if (is_scored_ && update.token) {
      list(update.token->token, &*update.token, *offset, scores);
      *offset += count_character_starts(tokenizer_.text_pieces()[update.token->token]);
    }
    if (text.empty() && !is_scored_ && !update.stop_reason) return nullptr;
    return {{"index", update.request},
            {"text", text},
            {"logprobs", scores},
            {"finish_reason", finish_reason(update)}};
  }

 private:
  /// As at OpenAI, a token is among its own alternatives even if it is not likely.
  void list(Token token, const ScoredToken* scored, int64_t offset, OrderedJson& scores) const {
    OrderedJson likeliest;
    if (scored != nullptr) {
      for (const ScoredToken& other : scored->alternatives)
        likeliest.emplace(token_label(tokenizer_, other.token), other.logprob);
      likeliest.emplace(token_label(tokenizer_, token), scored->logprob);
    }
    scores["tokens"].push_back(token_label(tokenizer_, token));
    scores["token_logprobs"].push_back(scored != nullptr ? OrderedJson(scored->logprob) : nullptr);
    scores["top_logprobs"].push_back(std::move(likeliest));
    scores["text_offset"].push_back(offset);
  }

  void list_prompt(const Prompt& prompt, const std::vector<ScoredToken>& scored,
                   OrderedJson& scores) const {
    std::string_view rest = prompt.text;
    int64_t offset = 0;
    for (size_t index = 0; index < prompt.tokens.size(); ++index) {
      list(prompt.tokens[index], index > 0 ? &scored[index - 1] : nullptr, offset, scores);
      // The text lacks what the tokenizer added: BOS, or a leading space.
      std::string piece = tokenizer_.piece(prompt.tokens[index]);
      if (piece.starts_with(' ') && !rest.starts_with(piece)) piece.erase(0, 1);
      if (!rest.starts_with(piece)) continue;
      rest.remove_prefix(piece.size());
      offset += count_character_starts(piece);
    }
  }

  Tokenizer tokenizer_;
  std::vector<Prompt> echoed_;
  int64_t choices_per_prompt_;
  bool is_scored_;
  std::vector<std::optional<int64_t>>
      offsets_;  ///< Characters so far in each choice that has begun.
};

Prompt read_prompt(const Model& model, const Parameter& given, int64_t context) {
  Prompt prompt;
  if (given.is_string()) {
    prompt.text = given.string();
    prompt.tokens = encode_prompt(model.tokenizer(), prompt.text);
    // As at OpenAI, an empty prompt is the start of a document.
    if (const auto bos = model.tokenizer().bos(); bos && prompt.tokens.empty())
      prompt.tokens = {*bos};
  } else if (given.is_array()) {
    check_prompt_size(given, given.size(), context);
    for (const int64_t token : given.integers(0, model.info().shape.vocabulary - 1))
      prompt.tokens.push_back(static_cast<Token>(token));
    prompt.text = model.tokenizer().decode(prompt.tokens, true);
  } else {
    given.expected("a string or token ids");
  }
  check_prompt_size(given, prompt.tokens.size(), context);
  return prompt;
}

/// A reply is put together in memory.
void check_echo_size(const Exchange& exchange, const Parameter& echo) {
  constexpr int64_t kMostScores = 2'000'000;
  int64_t scores = 0;
  for (const Request& request : exchange.requests)
    scores += std::ssize(request.prompt) * (1 + *request.alternatives);
  if (scores > kMostScores)
    echo.refuse(fmt::format("expected at most {} log-probabilities of prompts, found {}",
                            kMostScores, scores));
}

}  // namespace

Exchange read_completion(const ServedModel& served, int64_t context, Parameters& body) {
  Request like = read_common_options(served, body);
  like.options.max_tokens = body["max_tokens"].integer(0, INT32_MAX, kDefaultLength);
  if (const Parameter logprobs = body["logprobs"]; logprobs.present())
    like.alternatives = logprobs.integer(0, kMostAlternatives);
  const bool echoes = body["echo"].boolean_or(false);
  like.scores_prompt = echoes && like.alternatives;
  const Parameter format = body["response_format"];
  if (const std::optional<OrderedJson> schema = read_response_schema(format))
    like.options.grammar =
        format.blame([&] { return Grammar::from_json_schema(dump_json(*schema)); });
  if (body["best_of"].present() && body["best_of"].json() != body["n"].integer(1, kMostChoices, 1))
    body["best_of"].refuse("this parameter is not supported, unless it equals n");

  const Parameter given = body["prompt"];
  const bool is_list = given.is_array() && given.size() > 0 && !given.element(0).is_number();
  std::vector<Prompt> prompts;
  std::vector<std::vector<Token>> tokens;
  for (const Parameter& one : is_list ? items_of(given) : std::vector{given}) {
    prompts.push_back(read_prompt(served.model, one, context));
    tokens.push_back(prompts.back().tokens);
  }
  Exchange exchange = list_requests(like, tokens, body);
  if (like.scores_prompt) check_echo_size(exchange, body["echo"]);
  if (!echoes) prompts.clear();
  exchange.writer =
      std::make_unique<CompletionWriter>(served.model.tokenizer(), std::move(prompts), exchange);
  return exchange;
}

}  // namespace bitlens::server
