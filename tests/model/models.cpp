#include "model/models.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/text/json.h"

namespace bitlens::testing {

Case::Case(const std::string& name) {
  const std::filesystem::path folder =
      fixture(name.find('/') == std::string::npos ? "models" : "") / name;
  const Json description = read_json_object(folder / "case.json");
  model = folder / description.at("model").get<std::string>();
  tokens = description.at("tokens").get<std::vector<Token>>();

  const std::string npy = read_file(folder / "logits.npy");
  const size_t start = npy.find('\n', 10) + 1;  // The header ends with a line break.
  logits.resize((npy.size() - start) / sizeof(float));
  std::memcpy(logits.data(), npy.data() + start, npy.size() - start);
}

Logits all_logits(Session& session, const std::vector<Token>& tokens) {
  Logits logits;
  session.feed(tokens, [&](int64_t /*position*/, std::span<const float> row) {
    logits.insert(logits.end(), row.begin(), row.end());
  });
  return logits;
}

Logits all_logits(const std::filesystem::path& model, const std::vector<Token>& tokens,
                  const LoadOptions& options) {
  Session session(Model::load(model, options));
  return all_logits(session, tokens);
}

RowErrors row_errors(const Logits& found, const Logits& expected, size_t rows) {
  constexpr RowErrors kIncomparable{.median = NAN, .worst = NAN};
  if (found.size() != expected.size() || expected.empty() || expected.size() % rows != 0)
    return kIncomparable;
  const size_t width = expected.size() / rows;
  std::vector<double> errors;
  for (size_t first = 0; first < expected.size(); first += width) {
    double distance = 0;
    double size = 0;
    for (size_t i = first; i < first + width; ++i) {
      distance += std::pow(static_cast<double>(found[i]) - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    if (!std::isfinite(distance)) return kIncomparable;
    errors.push_back(distance == 0 ? 0 : std::sqrt(distance / size));
  }
  std::ranges::sort(errors);
  return {.median = errors[rows / 2], .worst = errors.back()};
}

double worst_error(const Logits& found, const Logits& expected, size_t rows) {
  return row_errors(found, expected, rows).worst;
}

EditableModel::EditableModel(const Case& original) {
  std::filesystem::copy(original.model, path());
}

void EditableModel::patch_config(const std::string& patch) const {
  Json config = read_json_object(path() / "config.json");
  config.merge_patch(parse_json(patch));
  write("config.json", config.dump());
}

void EditableModel::replace(const std::string& file, const std::string& from,
                            const std::string& to) const {
  std::string content = read_file(path() / file);
  write(file, content.replace(content.find(from), from.size(), to));
}

}  // namespace bitlens::testing
