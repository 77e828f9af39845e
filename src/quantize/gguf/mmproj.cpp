#include "quantize/gguf/mmproj.h"

#include "base/error.h"
#include "base/log.h"
#include "families/towers/towers.h"
#include "quantize/gguf/gguf_settings.h"

namespace bitlens {
namespace {

std::string mmproj_name(const ModuleName& module, std::string_view suffix) {
  return fmt::format("{}{}{}", module.gguf.starts_with("mm.") ? "" : "v.", module.gguf, suffix);
}

void describe_mmproj(const VisionSpec& vision, const Inventory& inventory, GgufHeader& header) {
  const ModelShape shape = shape_of(inventory);
  header.set_text("general.architecture", "clip");
  header.set_text("general.type", "mmproj");
  header.set_count("general.quantization_version", 2);
  header.set_flag("clip.has_vision_encoder", true);
  header.set_flag("clip.use_gelu", true);
  header.set_count("clip.vision.projection_dim", vision.tower.projector.output_width());
  header.set_count("clip.vision.patch_size", vision.pixels.patch);
  header.set_count("clip.vision.embedding_length", vision.tower.embedding.projection.rows);
  header.set_count("clip.vision.feed_forward_length", shape.mlp_width);
  header.set_count("clip.vision.block_count", shape.layers);
  header.set_count("clip.vision.attention.head_count", shape.heads);
  header.set_number("clip.vision.attention.layer_norm_epsilon", inventory.norms.front()->epsilon);
  header.set_numbers("clip.vision.image_mean", vision.pixels.mean);
  header.set_numbers("clip.vision.image_std", vision.pixels.deviation);
  for (const auto& [key, value] : vision.mmproj_keys) set_gguf_value(key, value, header);
}

/// A tensor for each frame, with the channels first.
void add_kernel_pieces(const VisionSpec& vision, const StoredMatrix& kernel,
                       std::vector<Piece>& pieces) {
  const PixelFormat format{.patch = vision.pixels.patch};
  const std::vector<float> values = kernel.decode();
  for (int64_t frame = 0; frame < vision.pixels.frames; ++frame) {
    const std::string suffix = frame == 0 ? ".weight" : fmt::format(".weight.{}", frame);
    pieces.push_back(Piece::floats(mmproj_name(vision.tower.embedding.projection.name, suffix),
                                   {kernel.rows(), 3, format.patch, format.patch},
                                   reorder_kernel(values, vision.pixels, format, frame)));
  }
}

/// One tensor, from the planes that share its name.
void add_matrix_pieces(const VisionSpec& vision, std::span<const RoleSpec> planes,
                       const StoredWeights& weights, std::vector<Piece>& pieces) {
  const LinearSpec& linear = *planes[0].linear;
  std::vector<StoredMatrixPtr> parts;
  std::vector<float> bias;
  for (const RoleSpec& plane : planes) {
    const StoredModule& module = weights.linears.at(plane.linear);
    parts.push_back(module.weight);
    bias.insert(bias.end(), module.bias.begin(), module.bias.end());
  }
  if (!bias.empty())
    pieces.push_back(Piece::floats(mmproj_name(linear.name, ".bias"), {std::ssize(bias)}, bias));

  const std::string name = mmproj_name(linear.name, ".weight");
  if (linear.is_conv1d) {  // It stays [in, out].
    const std::vector<float> values = parts[0]->decode();
    std::vector<float> turned(values.size());
    for (int64_t i = 0; i < std::ssize(values); ++i)
      turned[i % linear.columns * linear.rows + i / linear.columns] = values[i];
    return pieces.push_back(Piece::floats(name, {linear.columns, linear.rows}, turned));
  }
  const StoredMatrixPtr matrix = stack_rows(parts);
  std::vector<int64_t> shape = {matrix->rows(), matrix->columns()};
  if (planes[0].role == "patches") return add_kernel_pieces(vision, *matrix, pieces);
  if (planes[0].role == "positions") {
    if (linear.stacked > 1) shape = {linear.stacked, linear.rows / linear.stacked, linear.columns};
    return pieces.push_back(Piece::floats(name, shape, matrix->decode()));
  }
  pieces.push_back(matrix->is_quantized() ? Piece::ggml_blocks(name, shape, matrix)
                                          : Piece::dense(name, shape, matrix));
}

/// The pixels of each tile of a test picture of that size.
std::vector<int64_t> tile_sizes(const VisionSpec& vision, int64_t width, int64_t height) {
  std::vector<int64_t> sizes;
  const Image blank{width, height, std::vector<uint8_t>(3 * width * height)};
  for (const ImageTile& tile : vision.cut(blank, "").tiles)
    sizes.push_back(std::ssize(tile.pixels->pixels));
  return sizes;
}

}  // namespace

bool writes_mmproj(const Source& source) {
  return source.recipe.preset().scheme == Scheme::gguf && source.vision &&
         !source.vision->mmproj_keys.empty();
}

std::filesystem::path mmproj_beside(const std::filesystem::path& output) {
  return output.parent_path() / ("mmproj-" + output.stem().string() + ".gguf");
}

std::vector<Piece> start_mmproj(const Source& source, StagedFile& file) {
  const VisionSpec& vision = source.vision.value();
  const Inventory inventory = take_inventory(vision.tower);
  StoredWeights weights = bind_weights(inventory, vision.tower, source.tower_checkpoint);
  source.recipe.apply_to_tower(inventory, weights);

  std::vector<Piece> pieces;
  for (const ProjectionSpec& projection : inventory.projections) {
    const std::span<const RoleSpec> planes = projection.planes;
    const size_t together = planes[0].linear->fused_rows > 0 ? planes.size() : 1;
    for (size_t first = 0; first < planes.size(); first += together)
      add_matrix_pieces(vision, planes.subspan(first, together), weights, pieces);
  }
  const auto add_vector = [&](const std::string& name, const std::vector<float>& values) {
    if (!values.empty()) pieces.push_back(Piece::floats(name, {std::ssize(values)}, values));
  };
  for (const NormSpec* norm : inventory.norms) {
    add_vector(mmproj_name(norm->name, ".weight"), weights.norms.at(norm).weight);
    add_vector(mmproj_name(norm->name, ".bias"), weights.norms.at(norm).bias);
  }
  for (const ArraySpec* array : inventory.arrays)
    add_vector(mmproj_name(array->name, ""), weights.arrays.at(array).weight);

  GgufHeader header;
  describe_mmproj(vision, inventory, header);
  header.start_file(pieces, file);
  return pieces;
}

void check_mmproj(const Source& source, const StagedFile& file) {
  const VisionSpec& written = source.vision.value();
  with_context(source.checkpoint.path + ": an mmproj cannot describe its tower", [&] {
    const TowerSource tower = open_tower({}, file.staged_path());
    const VisionSpec read = describe_tower(tower, source.spec, 0);
    const Inventory inventory = take_inventory(read.tower);
    bind_weights(inventory, read.tower, tower.checkpoint);
    check_same_layers(take_inventory(written.tower), inventory);
    if (written.pixels.levels != read.pixels.levels) fail("its pixels would be scaled otherwise");
    if (tile_sizes(written, 640, 480) != tile_sizes(read, 640, 480)) {
      log(LogLevel::warning,
          "an mmproj cannot hold this model's limits on a picture's size, so it takes the usual "
          "ones");
    }
  });
}

}  // namespace bitlens
