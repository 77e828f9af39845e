// AutoRound keeps integers in the tensors of GPTQ or AWQ, as its "packing_format" says. Modules
// whose settings differ from the rest are in "extra_config", by name or by one of Python's
// patterns.

#include <bit>

#include "base/error.h"
#include "checkpoint/safetensors/schemes.h"

namespace bitlens {
namespace {

enum class AutoRoundPacking : uint8_t { gptq, gptq_v2, awq };

AutoRoundPacking autoround_packing(const Config& settings) {
  const std::string name = settings.text("packing_format", settings.text("backend", "auto"));
  if (name == "auto_round:auto_gptq" || name == "auto_round:gptq" || name == "auto")
    return AutoRoundPacking::gptq;
  if (name == "auto_round" || name == "auto_round:gptqmodel") return AutoRoundPacking::gptq_v2;
  if (name == "auto_round:auto_awq" || name == "auto_round:awq") return AutoRoundPacking::awq;
  fail("unsupported encoding: AutoRound's \"{}\"; expected the packing of GPTQ or AWQ", name);
}

}  // namespace

void check_autoround_settings(const Config& settings) { autoround_packing(settings); }

StoredMatrixPtr take_autoround_module(const std::string& module, const Config& settings,
                                      RawTensors& raw) {
  const Config own = settings.section("extra_config").section(module);
  const std::string type = own.text("data_type", settings.text("data_type", "int"));
  if (!type.starts_with("int"))
    fail("unsupported encoding: AutoRound's data_type \"{}\"; expected int", type);

  const AutoRoundPacking packing = autoround_packing(settings);
  const int64_t group = own.integer("group_size", settings.integer("group_size", -1));
  const Config packed =
      Config::parse(packing == AutoRoundPacking::gptq_v2 ? R"({"format": "gptq_v2"})" : "{}")
          .with("group_size", static_cast<double>(group));
  const auto take = packing == AutoRoundPacking::awq ? take_awq_module : take_gptq_module;
  StoredMatrixPtr matrix = take(module, packed, raw);

  // The shapes stand in for a pattern. An odd size from them would hide a short last group.
  const Layout& found = matrix->layout();
  if (found.group != group && !std::has_single_bit(static_cast<unsigned>(found.group)))
    fail("its scales do not fit the declared groups of {}", group);
  if (own.integer("bits", found.bits) != found.bits)
    fail("extra_config gives it {} bits, but it has {}", own.integer("bits"), found.bits);
  return matrix;
}

}  // namespace bitlens
