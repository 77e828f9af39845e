#include "server/served_model.h"

#include "base/error.h"

namespace bitlens::server {

const Model& ServedModel::text_model() const {
  if (!model) fail("{} writes no text; use {}", name, embedder ? "/v1/embeddings" : "/v1/rerank");
  return *model;
}

}  // namespace bitlens::server
