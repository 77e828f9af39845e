#include "cli/models.h"

#include <array>

#include "base/error.h"
#include "bitlens/hub.h"
#include "bitlens/inspect.h"
#include "cli/terminal/console.h"
#include "cli/terminal/progress_bar.h"

namespace bitlens::cli {
namespace {

constexpr std::array kDefaultModels = {"HuggingFaceTB/SmolLM2-360M-Instruct",
                                       "HuggingFaceTB/SmolLM2-135M-Instruct",
                                       "openai-community/gpt2"};
// Models this small lose much at four bits.
constexpr const char* kDefaultRecipe = "q8_0";

Model load_with_status(const std::filesystem::path& path, const LoadOptions& options) {
  show_status("loading...");
  Model model = Model::load(path, options);
  show_status("");
  return model;
}

}  // namespace

std::filesystem::path fetch_model(const std::string& name, bool vocabulary_only, bool with_mmproj) {
  ProgressBar bar;
  const auto show = [&](const DownloadProgress& progress) {
    bar.update(static_cast<double>(progress.done_bytes), static_cast<double>(progress.total_bytes),
               fmt::format("of {}  {}", format_bytes(progress.total_bytes), progress.file));
  };
  return resolve_model(name, {.vocabulary_only = vocabulary_only,
                              .on_progress = show,
                              .check = check_family,
                              .with_mmproj = with_mmproj});
}

Model load_model(const std::string& name, const LoadOptions& options, bool is_to_see) {
  return load_with_status(fetch_model(name, false, is_to_see && options.mmproj.empty()), options);
}

std::vector<PreparedImage> load_images(const Vision& vision, std::span<const std::string> files) {
  std::vector<PreparedImage> images;
  for (const std::string& file : files) {
    const Image image = Image::load(file);
    images.push_back(with_context(file, [&] { return vision.prepare(image); }));
  }
  return images;
}

LoadOptions with_draft_head(LoadOptions options, const DraftFlags& flags) {
  options.draft_head = flags.source == "auto" && options.device == "cpu";
  return options;
}

DraftOptions load_draft(const Model& model, const DraftFlags& flags) {
  const bool is_auto = flags.source == "auto";
  if (flags.source == "none" || (is_auto && !model.info().device.starts_with("cpu"))) return {};
  DraftOptions options{.lookup = true, .head = is_auto, .length = flags.length};
  if (!is_auto && flags.source != "lookup")
    options.model =
        with_context("--draft", [&] { return model.load_draft(fetch_model(flags.source)); });
  return options;
}

Model load_default_model(LoadOptions options) {
  if (options.quantize.empty()) options.quantize = kDefaultRecipe;
  for (const char* name : kDefaultModels) {
    const bool is_first = name == kDefaultModels.front();
    print_note(fmt::format("{} {}, quantized to {} as it loads",
                           is_first ? "using" : "falling back to", name, options.quantize));
    std::filesystem::path path;
    try {
      path = fetch_model(name);
    } catch (const Error& error) {
      print_note(fmt::format("warning: {}", error.what()));
      continue;
    }
    return load_with_status(path, options);
  }
  fail("no default model can be fetched; check the network, or name a model: bitlens run MODEL");
}

}  // namespace bitlens::cli
