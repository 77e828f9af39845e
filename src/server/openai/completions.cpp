// /v1/completions

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text/utf8.h"
#include "server/openai/choices.h"
#include "server/openai/infill.h"
#include "server/requests/options.h"
#include "server/requests/prompts.h"
#include "server/routes.h"

namespace bitlens::server {
namespace {

constexpr int64_t kDefaultLength = 16;
constexpr size_t kMostReplies = 1024;

struct Prompt {
  std::string text;
  std::vector<Token> tokens;
};

class CompletionWriter final : public ChoicesWriter {
 public:
  CompletionWriter(Envelope envelope, Tokenizer tokenizer, std::vector<Prompt> echoed,
                   const Exchange& exchange)
      : ChoicesWriter(std::move(envelope)),
        tokenizer_(std::move(tokenizer)),
        echoed_(std::move(echoed)),
        choices_per_prompt_(exchange.generating.choices),
        is_scored_(exchange.requests[0].alternatives.has_value()),
        offsets_(exchange.requests.size()) {}

 protected:
  OrderedJson write(const Update& update, bool is_needed) override {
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
    if (text.empty() && !is_scored_ && !is_needed && !update.stop_reason) return nullptr;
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
    check_text_size(given, prompt.text, model.tokenizer(), context);
    prompt.tokens = encode_prompt(model.tokenizer(), prompt.text);
    // As at OpenAI, an empty prompt is the start of a document.
    if (const auto bos = model.tokenizer().bos(); bos && prompt.tokens.empty())
      prompt.tokens = {*bos};
  } else if (given.is_array()) {
    check_prompt_size(given, given.size(), context);
    prompt.tokens = read_tokens(given, model.info().shape.vocabulary);
    prompt.text = model.tokenizer().decode(prompt.tokens, true);
  } else {
    given.expected("a string or token ids");
  }
  return prompt;
}

}  // namespace

Exchange read_completion(Reading& reading) {
  Parameters& body = reading.body;
  Generating generating = read_generating(reading);
  Request& like = generating.like;
  const ChoiceExtras extras = read_choice_options(reading, generating);
  like.options.stop_texts = generating.stops;
  const Parameter most = any_spelling(body, {"max_tokens", "n_predict"});
  like.options.max_tokens = most.present() ? read_max_tokens(most) : kDefaultLength;
  if (const Parameter logprobs = body["logprobs"]; logprobs.present())
    like.alternatives = logprobs.integer(0, kMostAlternatives);
  const bool echoes = body["echo"].boolean_or(false);
  like.scores_prompt = echoes && like.alternatives;
  if (const Parameter schema = read_response_schema(reading); schema.present())
    like.options.grammar =
        schema.blame([&] { return Grammar::from_json_schema(dump_json(schema.json())); });
  if (like.options.grammar && !generating.reply_start.empty())
    body["reply_tokens"].refuse("a completion cannot have both these and a schema");
  if (body["best_of"].present() && body["best_of"].json() != generating.choices)
    body["best_of"].refuse("this parameter is not supported, unless it equals n");
  const Parameter given = body["prompt"];
  const Parameter suffix = body["suffix"];
  reading.finish();

  const Tokenizer& tokenizer = reading.model.tokenizer();
  std::optional<Infill> infill;
  if (suffix.present() && !suffix.equals("")) {
    if (echoes) suffix.refuse("it cannot be combined with echo");
    check_text_size(suffix, suffix.string(), tokenizer, reading.context);
    suffix.blame([&] { infill.emplace(tokenizer, suffix.string()); });
    if (!like.options.stop_tokens) like.options.stop_tokens = infill->stop_tokens();
  }
  if (echoes && !generating.reply_start.empty())
    body["reply_tokens"].refuse("it cannot be combined with echo");
  const bool is_list = given.is_array() && given.size() > 0 && !given.element(0).is_number();
  std::vector<Prompt> prompts;
  std::vector<std::vector<Token>> tokens;
  for (const Parameter& one : is_list ? items_of(given) : std::vector{given}) {
    if (infill) check_text_size(one, one.string(), tokenizer, reading.context);
    prompts.push_back(infill ? Prompt{"", infill->prompt(one.string())}
                             : read_prompt(reading.model, one, reading.context));
    check_prompt_size(one, prompts.back().tokens.size(), reading.context);
    tokens.push_back(prompts.back().tokens);
    if (tokens.size() * generating.choices > kMostReplies)
      given.refuse(fmt::format("expected at most {} choices in all", kMostReplies));
  }
  if (!echoes) prompts.clear();
  const ChoicesWriter::Envelope envelope{random_id("cmpl-"), "text_completion", reading.served.name,
                                         generating.streams, extras};
  Exchange exchange = list_requests(reading, std::move(generating), tokens);
  exchange.writer =
      std::make_unique<CompletionWriter>(envelope, tokenizer, std::move(prompts), exchange);
  return exchange;
}

}  // namespace bitlens::server
