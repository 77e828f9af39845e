#include "bitlens/vision.h"

#include <nanobind/stl/array.h>

#include "base/error.h"
#include "bindings.h"

namespace bitlens::python {
namespace {

using Pixels = nb::ndarray<const uint8_t, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;

void bind_images(nb::module_& module) {
  const auto construct = [](Image* image, const Pixels& pixels) {
    new (image) Image{static_cast<int64_t>(pixels.shape(1)),
                      static_cast<int64_t>(pixels.shape(0)),
                      {pixels.data(), pixels.data() + pixels.size()}};
  };
  const auto pixels_of = [](const Image& image) {
    return nb::ndarray<nb::numpy, const uint8_t>(
        image.pixels.data(),
        {static_cast<size_t>(image.height), static_cast<size_t>(image.width), 3});
  };
  nb::class_<Image>(module, "Image")
      .def("__init__", construct)
      .def_static("load", &Image::load, WithoutGil())
      .def_prop_ro("pixels", pixels_of, nb::rv_policy::reference_internal);
  nb::class_<ImageTile>(module, "ImageTile")
      .def_ro("rows", &ImageTile::rows)
      .def_ro("columns", &ImageTile::columns)
      .def_ro("image", &ImageTile::image)
      .def_ro("first", &ImageTile::first)
      .def_prop_ro("end", &ImageTile::end)
      .def_prop_ro("area", [](const ImageTile& tile) {
        return std::array{tile.area.left, tile.area.top, tile.area.right, tile.area.bottom};
      });
  nb::class_<PreparedImage>(module, "PreparedImage").def_ro("text", &PreparedImage::text);
}

}  // namespace

void bind_vision(nb::module_& module) {
  bind_images(module);
  using Images = std::vector<PreparedImage>;
  const auto render = [](const Vision& vision, const Model& model, std::string_view variables) {
    const std::optional<ChatTemplate>& chat = model.chat_template();
    if (!chat) fail("this model has no chat template; put {} into the text", vision.marker());
    return vision.render(*chat, variables);
  };
  nb::class_<Vision>(module, "Vision")
      .def(nb::init<Model>())
      .def("marker", &Vision::marker)
      .def("prepare", &Vision::prepare, WithoutGil())
      .def("render", render)
      .def("expand", [](const Vision& vision, std::string_view text,
                        const Images& images) { return vision.expand(text, images); })
      .def("place", [](const Vision& vision, const std::vector<Token>& tokens,
                       const Images& images) { return vision.place(tokens, images); })
      .def("hook_names", &Vision::hook_names)
      .def_prop_ro("shape", &Vision::shape)
      .def_prop_ro("merge_side", &Vision::merge_side);
}

}  // namespace bitlens::python
