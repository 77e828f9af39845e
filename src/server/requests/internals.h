#pragma once

#include "server/requests/exchange.h"

namespace bitlens::server {

/// Reads `activations`, `logit_lens` and what narrows them. Nothing if neither is there.
std::optional<InternalsRequest> read_internals_request(Parameters& body, int64_t layers);

/// Throws if the result would be too large. A reply with no limit of its own gets one.
void bound_internals(Reading& reading, const InternalsRequest& wanted, std::span<Request> requests);

/// The `internals` of a reply. `sequence` has the reply's tokens after `prompt_tokens` others.
OrderedJson describe_internals(const Model& model, const Request& sequence, int64_t prompt_tokens,
                               const InternalsRequest& wanted);

/// Little-endian f32, in base64.
std::string encode_floats(std::span<const float> values);

}  // namespace bitlens::server
