#pragma once

// The options for loading, chats and sampling, which commands share.

#include "bitlens/quantize.h"
#include "cli/flags.h"

namespace bitlens::cli {

constexpr const char* kLoadGroup = "Loading";
constexpr const char* kChatGroup = "Chat";
constexpr const char* kImageGroup = "Pictures";
constexpr const char* kSamplingGroup = "Sampling";
constexpr const char* kSpeculationGroup = "Speculation";

inline const std::string& checked_recipe(const std::string& recipe) {
  try {
    check_recipe(recipe);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  return recipe;
}

/// An unset shell variable must not run the base model in silence.
inline const std::string& checked_adapter(const std::string& path) {
  if (path.empty()) throw UsageError("--lora: expected a path, found nothing");
  return path;
}

inline void add_load_choice(CLI::App& app, const std::string& name,
                            const std::vector<std::string>& choices, const std::string& help,
                            const TextHandler& store) {
  add_text(app, name, help, store)
      ->type_name("NAME")
      ->check(CLI::IsMember(choices))
      ->group(kLoadGroup);
}

inline std::optional<DType> find_dtype(const std::string& name) {
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
    if (to_string(dtype) == name) return dtype;
  }
  return std::nullopt;
}

inline Math find_math(const std::string& name) { return name == "fast" ? Math::fast : Math::exact; }

/// One of the choices, and for a GPU perhaps a colon and its number, which opening it checks.
inline CLI::Validator device_name() {
  const CLI::Validator kinds = CLI::IsMember({"cpu", "cuda", "vulkan"});
  return {[kinds](const std::string& name) { return kinds(name.substr(0, name.find(':'))); },
          kinds.get_description()};
}

inline void add_load_options(CLI::App& app, LoadOptions& load) {
  add_load_choice(app, "--dtype", {"auto", "f32", "bf16", "f16"},
                  "Type of activations; auto follows the embedding",
                  [&load](const std::string& name) { load.dtype = find_dtype(name); });
  add_load_choice(app, "--math", {"fast", "exact"}, "fast, the default, may quantize activations",
                  [&load](const std::string& name) { load.math = find_math(name); });
  add_load_choice(app, "--kv-dtype", {"f32", "bf16", "f16", "q8_0"},
                  "Type of the KV cache; follows --dtype, but f32 with fast uses f16",
                  [&load](const std::string& name) {
                    load.kv_dtype = find_dtype(name);
                    load.kv_quantization =
                        name == "q8_0" ? KvQuantization::q8_0 : KvQuantization::none;
                  });
  add_text(app, "--device", "Where to compute; cpu by default, and cuda:1 is the second GPU",
           [&load](const std::string& name) { load.device = name; })
      ->type_name("NAME")
      ->check(device_name())
      ->group(kLoadGroup);
  add_text(app, "--quantize", "Quantize an unquantized checkpoint as it loads; see quantize --help",
           [&load](const std::string& recipe) { load.quantize = checked_recipe(recipe); })
      ->type_name("RECIPE")
      ->group(kLoadGroup);
  if (app.get_option_no_throw("--lora") == nullptr) {
    add_text(app, "--lora", "A PEFT, MLX or GGUF adapter, which is applied unmerged",
             [&load](const std::string& path) { load.lora = checked_adapter(path); })
        ->type_name("PATH")
        ->group(kLoadGroup);
  }
  add_count(app, "-t,--threads", load.threads, 0, "By default, every CPU that may be used")
      ->group(kLoadGroup);
  add_count(app, "-c,--context", load.context, 0, "Most tokens held; by default, as trained")
      ->group(kLoadGroup);
  add_count(app, "--batch-size", load.batch_size, 1, "Tokens per step")
      ->default_str(std::to_string(load.batch_size))
      ->group(kLoadGroup);
}

inline void add_tower_options(CLI::App& app, LoadOptions& load) {
  add_text(app, "--mmproj", "A GGUF model's vision tower; by default the one beside it",
           [&load](const std::string& file) { load.mmproj = file; })
      ->type_name("FILE")
      ->group(kImageGroup);
  add_count(app, "--image-tokens", load.image_tokens, 1,
            "Most tokens of a picture, which is made smaller to fit")
      ->group(kImageGroup);
}

inline CLI::Option* add_image_options(CLI::App& app, std::vector<std::string>& images,
                                      LoadOptions& load) {
  CLI::Option* option = app.add_option("--image", images, "A PNG or JPEG; can be repeated")
                            ->type_name("FILE")
                            ->allow_extra_args(false)
                            ->group(kImageGroup);
  add_tower_options(app, load);
  return option;
}

inline CLI::Option* add_draft_options(CLI::App& app, DraftFlags& draft) {
  const auto store_length = [&draft](const std::string& text) {
    draft.length = parse_integer<int64_t>("--draft-length", text, 0, DraftOptions::kLongest);
  };
  CLI::Option* source =
      app.add_option(
             "--draft", draft.source,
             "Where guesses come from: auto (lookup, and any MTP head), none, lookup or a MODEL")
          ->type_name("SOURCE")
          ->default_str(draft.source)
          ->group(kSpeculationGroup);
  add_text(app, "--draft-length", "Tokens to guess at a time; by default, as many as pay",
           store_length)
      ->type_name("N")
      ->group(kSpeculationGroup);
  return source;
}

inline void add_chat_options(CLI::App& app, ChatFlags& chat) {
  add_optional(app, "--chat-template", chat.template_file, "Jinja, in place of the model's")
      ->type_name("FILE")
      ->group(kChatGroup);
  add_optional(app, "--chat-template-kwargs", chat.template_variables, "Further variables for it")
      ->type_name("JSON")
      ->group(kChatGroup);
  app.add_flag_function(
         "--think,!--no-think", [&chat](int64_t votes) { chat.thinks = votes > 0; },
         "Turn a model's thinking on or off")
      ->group(kChatGroup);
  add_optional(app, "--reasoning-effort", chat.reasoning_effort,
               "Such as none, low, medium or high")
      ->type_name("WORD")
      ->group(kChatGroup);
}

/// Only the help shows `defaults`.
inline void add_sampling_options(CLI::App& app, SamplingFlags& flags,
                                 const SamplingOptions& defaults) {
  const auto add = [&]<class Value>(const std::string& names, Value SamplingOptions::*field,
                                    const std::string& help) {
    const auto store = [&flags, field,
                        name = names.substr(0, names.find(','))](const std::string& text) {
      Value value{};
      if constexpr (std::is_same_v<Value, double>) {
        value = parse_number(name, text);
      } else if constexpr (std::is_same_v<Value, int64_t>) {
        value = parse_integer<int64_t>(name, text, 0, kLargestCount);
      } else {
        value = parse_integer<uint64_t>(name, text, 0, std::numeric_limits<uint64_t>::max());
      }
      flags.changes.emplace_back([=](SamplingOptions& options) { options.*field = value; });
    };
    CLI::Option* option = add_text(app, names, help, store)->group(kSamplingGroup);
    option->type_name(std::is_same_v<Value, double> ? "X" : "N");
    if constexpr (std::is_arithmetic_v<Value>)
      option->default_str(fmt::format("{}", defaults.*field));
  };
  add_text(app, "--sampling", "checkpoint starts from what the model's publisher recommends",
           [&flags](const std::string& source) { flags.from_checkpoint = source == "checkpoint"; })
      ->type_name("NAME")
      ->check(CLI::IsMember({"default", "checkpoint"}))
      ->group(kSamplingGroup);
  add("--temperature", &SamplingOptions::temperature, "0 is greedy");
  add("--top-k", &SamplingOptions::top_k, "Keep the N likeliest tokens; 0 keeps all");
  add("--top-p", &SamplingOptions::top_p, "Keep this much probability; 1 keeps all");
  add("--min-p", &SamplingOptions::min_p, "Drop tokens below this fraction of the likeliest");
  add("--repetition-penalty", &SamplingOptions::repetition_penalty,
      "Above 1 discourages recent tokens");
  add("--repetition-window", &SamplingOptions::repetition_window, "Tokens that are recent");
  add("--presence-penalty", &SamplingOptions::presence_penalty,
      "Is taken off each token that was drawn");
  add("--frequency-penalty", &SamplingOptions::frequency_penalty, "The same, for each time");
  add("--seed", &SamplingOptions::seed, "Makes the reply repeatable");
}

}  // namespace bitlens::cli
