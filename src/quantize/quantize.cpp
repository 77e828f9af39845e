#include "bitlens/quantize.h"

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/os/staging.h"
#include "checkpoint/containers/gguf_parts.h"
#include "quantize/gguf/mmproj.h"
#include "quantize/writers.h"

namespace bitlens {
namespace {

namespace fs = std::filesystem;

/// Whether `file` is one of the checkpoint's, under any name.
bool is_read(const fs::path& file, const fs::path& checkpoint) {
  std::error_code ignored;
  if (!fs::is_directory(checkpoint))
    return fs::equivalent(first_gguf_part(file), checkpoint, ignored);
  return std::ranges::any_of(lasting_entries(checkpoint), [&](const fs::path& own) {
    const bool is_used =
        own.extension() == ".safetensors" || belongs_in_model_folder(own.filename());
    return is_used && fs::equivalent(file, own, ignored);
  });
}

void check_output(const fs::path& output, const Source& source, bool overwrite) {
  if (output.empty()) fail("the output has no name");
  if (!fs::exists(output)) return;
  const bool wants_folder = source.recipe.preset().scheme != Scheme::gguf;
  if (wants_folder ? !fs::is_directory(output) : !fs::is_regular_file(output))
    fail("{} exists, and is not a {}", output.string(), wants_folder ? "folder" : "file");
  for (const fs::path& file : wants_folder ? lasting_entries(output) : std::vector{output}) {
    if (is_read(file, source.checkpoint.path))
      fail("{} belongs to the checkpoint that is being read", file.string());
    if (!overwrite) fail("{} exists; pass --force to overwrite it", output.string());
    if (wants_folder && (fs::is_directory(file) || !belongs_in_model_folder(file.filename()))) {
      fail("{} is not overwritten: it holds {}, which is no part of a checkpoint", output.string(),
           file.filename().string());
    }
  }
}

}  // namespace

void check_recipe(std::string_view recipe) { const Recipe checked(recipe); }

QuantizeResult quantize_checkpoint(const fs::path& model, std::string_view recipe,
                                   const fs::path& output, const QuantizeOptions& options) {
  const Source source(model, recipe);
  if (is_listed(fs::path(source.checkpoint.path) / "modules.json")) {
    log(LogLevel::warning,
        "its pooling and prompts are not kept; `embed --quantize` keeps them, and quantizes as it "
        "loads");
  }
  try {
    const auto check_outputs = [&] {
      check_output(output, source, options.overwrite);
      if (writes_mmproj(source)) check_output(mmproj_beside(output), source, options.overwrite);
    };
    check_outputs();
    // What was free at the start may not be at the end, when the last weight is reported.
    QuantizeOptions watched = options;
    watched.on_progress = [&](int64_t done, int64_t total, std::string_view tensor) {
      if (options.on_progress) options.on_progress(done, total, tensor);
      if (done == total) check_outputs();
    };
    const bool is_gguf = source.recipe.preset().scheme == Scheme::gguf;
    return (is_gguf ? write_gguf : write_model_folder)(source, output, watched);
  } catch (const fs::filesystem_error& error) {
    fail("cannot write {}: {}", output.string(), error.code().message());
  }
}

}  // namespace bitlens
