#pragma once

#include "bitlens/grammar.h"
#include "reply/parsing/parser.h"

namespace bitlens::reply {

/// The replies that meet an expectation, from where `parser` stands.
Grammar reply_grammar(const ReplySyntax& syntax,
                      const std::shared_ptr<const Expectation>& expectation,
                      const ReplyParser& parser);

}  // namespace bitlens::reply
