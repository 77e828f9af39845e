#pragma once

// What each route makes of a request's body. All throw for a bad one.

#include "server/requests/exchange.h"

namespace bitlens::server {

Exchange read_completion(Reading& reading);
Exchange read_chat_completion(Reading& reading);
Exchange read_response(Reading& reading);
Exchange read_anthropic_message(Reading& reading);

OrderedJson count_response_tokens(Reading& reading);
OrderedJson count_anthropic_tokens(Reading& reading);

/// `has_left` is asked between steps, and ends the work early.
OrderedJson embed_texts(const Embedder& embedder, const std::string& name, const Parameter& root,
                        const std::function<bool()>& has_left);
OrderedJson rerank_texts(const Embedder& reranker, const std::string& name, const Parameter& root,
                         const std::function<bool()>& has_left);

OrderedJson describe_checkpoint(const ServedModel& served);

OrderedJson tokenize_text(const Tokenizer& tokenizer, const Parameter& root);
OrderedJson detokenize_ids(const Tokenizer& tokenizer, const Parameter& root);

}  // namespace bitlens::server
