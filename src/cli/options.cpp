// Each command's own options, and its help.

#include "cli/options.h"

#include <fmt/ranges.h>

#include <sstream>

#include "cli/commands/completion.h"
#include "cli/flag_groups.h"
#include "cli/foreign_words.h"
#include "server/served_model.h"

namespace bitlens::cli {
namespace {

constexpr const char* kModelHelp =
    "A file, a folder, or a Hugging Face name: owner/name[@REVISION][:QUANT]";

void describe(CLI::App& app, RunCommand& run) {
  add_optional(app, "MODEL", run.model, std::string(kModelHelp) + "; by default a small one");
  CLI::Option* words =
      add_words(app, "TEXT", run.words, "The prompt, after any piped input; with neither, a chat");
  add_optional(app, "-p,--prompt", run.prompt, "The whole prompt; piped input is not read")
      ->excludes(words);
  const auto store_limit = [&run](const std::string& text) {
    // llama.cpp's -2, which stops at the end of the context, is the same here.
    const auto tokens = parse_integer<int64_t>("-n,--max-tokens", text, -2, kLargestCount);
    run.max_tokens = tokens < 0 ? std::nullopt : std::optional(tokens);
  };
  add_text(app, "-n,--max-tokens", "Most tokens in a reply; -1 is no limit", store_limit)
      ->type_name("N");
  CLI::Option* system = add_optional(app, "--system", run.system, "The system message");
  app.add_flag("--raw", run.raw, "Continue the prompt, with no chat template")->excludes(system);
  CLI::Option* steering =
      add_optional(app, "--steering", run.steering, "Vectors to add, in GGUF or safetensors")
          ->type_name("FILE");
  add_number(app, "--steering-scale", run.steering_scale, "Multiplies them")->needs(steering);
  add_image_options(app, run.images, run.load);
  add_chat_options(app, run.chat);
  add_optional(app, "--schema", run.schema,
               "Hold replies to this JSON Schema, or to that in a file")
      ->type_name("JSON|FILE")
      ->group(kChatGroup);
  app.add_option("--stop", run.stops, "End a reply before this text; can be repeated")
      ->type_name("TEXT")
      ->allow_extra_args(false)
      ->group(kChatGroup);
  add_sampling_options(app, run.sampling, {});
  add_draft_options(app, run.draft);
  add_load_options(app, run.load);
  app.footer(
      "Examples:\n"
      "  bitlens run\n"
      "  bitlens run model.gguf \"Why is the sky blue?\"\n"
      "  cat notes.txt | bitlens run model.gguf \"Summarize this\"\n"
      "  bitlens run HuggingFaceTB/SmolVLM-256M-Instruct --image cat.jpg -p \"What is this?\"\n"
      "  bitlens run openai-community/gpt2 --raw -p \"Once upon a time\" -n 50");
}

void describe(CLI::App& app, InspectCommand& inspect) {
  app.add_option("MODEL", inspect.model, kModelHelp)->required();
  app.add_flag("--json", inspect.json, "Print JSON, with every tensor");
  app.footer("Example:\n  bitlens inspect model.gguf");
}

void describe(CLI::App& app, TokenizeCommand& tokenize) {
  app.add_option("MODEL", tokenize.model, kModelHelp)->required();
  CLI::Option* text = add_optional(app, "TEXT", tokenize.text, "The text");
  add_optional(app, "--file", tokenize.file, "A file that holds the text")->excludes(text);
  app.add_flag("--plain", tokenize.plain, "Add no BOS or EOS, and read control tokens as text");
  app.footer("Example:\n  bitlens tokenize openai-community/gpt2 \"Hello, world\"");
}

void describe(CLI::App& app, LogitsCommand& logits) {
  app.add_option("MODEL", logits.model, kModelHelp)->required();
  CLI::Option* tokens = add_optional(app, "--tokens", logits.tokens, "Ids separated by commas");
  add_optional(app, "-p,--prompt", logits.prompt, "A text to tokenize")->excludes(tokens);
  app.add_option("-o,--output", logits.output, "The .npy file: f32 [tokens, vocab]")->required();
  add_image_options(app, logits.images, logits.load)->excludes(tokens);
  add_load_options(app, logits.load);
  app.footer("Example:\n  bitlens logits model.gguf --tokens 1,2,3 --math exact -o logits.npy");
}

void describe(CLI::App& app, EmbedCommand& embed) {
  app.add_option("MODEL", embed.model, kModelHelp)->required();
  CLI::Option* texts = add_words(app, "TEXT", embed.texts, "The texts");
  add_optional(app, "--file", embed.file, "A file with a text on each line")->excludes(texts);
  CLI::Option* query = add_optional(app, "--query", embed.query,
                                    "Score the texts as answers to this, with a cross-encoder");
  app.add_option("--prompt", embed.prompt, "One of the model's prompts, such as query")
      ->type_name("NAME")
      ->excludes(query);
  add_optional(app, "-o,--output", embed.output,
               "A .npy file: f32 [texts, width]; by default JSON is printed")
      ->type_name("FILE");
  add_load_options(app, embed.load);
  app.footer(
      "Examples:\n"
      "  bitlens embed sentence-transformers/all-MiniLM-L6-v2 --file lines.txt -o lines.npy\n"
      "  bitlens embed cross-encoder/ms-marco-MiniLM-L6-v2 --query \"Who wrote Emma?\" --file "
      "lines.txt");
}

void describe(CLI::App& app, PerplexityCommand& perplexity) {
  app.add_option("MODEL", perplexity.model, kModelHelp)->required();
  app.add_option("--file", perplexity.file, "A file that holds the text")->required();
  add_count(app, "--window", perplexity.window, 2, "Tokens per window; min(context, 512) if unset");
  app.add_flag("--json", perplexity.json, "Print JSON");
  add_load_options(app, perplexity.load);
  app.footer("Example:\n  bitlens perplexity model.gguf --file wiki.txt");
}

void describe(CLI::App& app, BenchCommand& bench) {
  app.add_option("MODEL", bench.model, kModelHelp)->required();
  add_count(app, "-p,--prompt-tokens", bench.prompt_tokens, 0, "Tokens in the prompt test")
      ->default_str(std::to_string(bench.prompt_tokens));
  add_count(app, "-n,--generated-tokens", bench.generated_tokens, 0, "Tokens generated")
      ->default_str(std::to_string(bench.generated_tokens));
  add_count(app, "-d,--depth", bench.depth, 0, "Tokens in the cache before each test")
      ->default_str(std::to_string(bench.depth));
  CLI::Option* step = add_count(app, "--step", bench.step, 1,
                                "Tokens in each step of generation, with all their logits")
                          ->default_str(std::to_string(bench.step));
  add_count(app, "-r,--repetitions", bench.repetitions, 1,
            "Timed runs of each test: 5, or 1 with --prompts");
  CLI::Option* profile =
      app.add_flag("--profile", bench.profile, "Also give the time of each operation");
  CLI::Option* prompts =
      add_optional(app, "--prompts", bench.prompts,
                   "Time greedy replies instead, to a JSON object of lists of prompts")
          ->type_name("FILE")
          ->excludes(step)
          ->excludes(profile)
          ->excludes("--depth");
  add_draft_options(app, bench.draft)->needs(prompts);
  app.add_flag("--json", bench.json, "Print JSON");
  add_load_options(app, bench.load);
  app.footer(
      "Examples:\n  bitlens bench model.gguf -p 512 -n 128 -t 4\n"
      "  bitlens bench model.gguf --prompts prompts.json --draft small.gguf");
}

void describe(CLI::App& app, ServeCommand& serve) {
  app.add_option("MODEL", serve.model, kModelHelp)->required();
  app.add_option("--host", serve.host, "The address to listen on")->default_str(serve.host);
  const auto store_port = [&serve](const std::string& text) {
    serve.port = parse_integer("--port", text, 0, 65535);
  };
  add_text(app, "--port", "0 takes any that is free", store_port)
      ->type_name("N")
      ->default_str("8080");
  add_optional(app, "--api-key", serve.api_key, "Required of clients; by default $BITLENS_API_KEY");
  add_optional(app, "--name", serve.name, "What the API calls the model; by default MODEL");
  app.add_option("--allow-origin", serve.allowed_origins,
                 "Let web pages from there use the server, or with * any; can be repeated")
      ->type_name("ORIGIN")
      ->allow_extra_args(false);
  add_optional(app, "--embedding-model", serve.embedding_model,
               "For /v1/embeddings, in place of MODEL")
      ->type_name("MODEL");
  add_optional(app, "--rerank-model", serve.rerank_model, "A cross-encoder, for /v1/rerank")
      ->type_name("MODEL");
  app.add_option("--steering", serve.steering, "Vectors that requests may name; can be repeated")
      ->type_name("[NAME=]FILE")
      ->allow_extra_args(false);
  app.add_option(
         "--lora", serve.adapters,
         "An adapter for every request, or with NAME for those that name it; can be repeated")
      ->type_name("[NAME=]PATH")
      ->allow_extra_args(false);
  add_count(app, "--parallel", serve.scheduling.parallel, 1, "Replies that are computed together")
      ->default_str(std::to_string(serve.scheduling.parallel));
  add_count(app, "--queue", serve.scheduling.queue, 0, "Further replies that may wait")
      ->default_str(std::to_string(serve.scheduling.queue));
  add_megabytes(app, "--cache-memory", serve.scheduling.cache_bytes,
                "For all KV caches; by default half of what the weights leave");
  add_count(app, "--cached-sequences", serve.scheduling.cached_sequences, 0,
            "Kept for their prefixes")
      ->default_str(std::to_string(serve.scheduling.cached_sequences));
  add_megabytes(app, "--max-body", serve.body_bytes, "The longest request")->default_str("8");
  add_count(app, "--max-connections", serve.connections, 1,
            "Beyond these, the longest idle is closed")
      ->default_str(std::to_string(serve.connections));
  add_count(app, "--timeout", serve.timeout_seconds, 1,
            "Seconds to send a request's head, and its body")
      ->default_str(std::to_string(serve.timeout_seconds));
  add_chat_options(app, serve.chat);
  add_sampling_options(app, serve.sampling, server::default_sampling());
  add_tower_options(app, serve.load);
  add_draft_options(app, serve.draft);
  add_load_options(app, serve.load);
  app.footer(
      "Examples:\n"
      "  bitlens serve model.gguf\n"
      "  bitlens serve model.gguf --host 0.0.0.0 --api-key SECRET --steering happy=happy.gguf");
}

void describe(CLI::App& app, QuantizeCommand& quantize) {
  app.add_option("MODEL", quantize.model, kModelHelp)->required();
  add_text(app, "RECIPE", "One of those below", [&quantize](const std::string& recipe) {
    quantize.recipe = checked_recipe(recipe);
  })->required();
  app.add_option("-o,--output", quantize.output, "A file for GGUF, and otherwise a folder")
      ->required();
  app.add_option("--override", quantize.overrides,
                 "Another encoding for some matrices; can be repeated")
      ->type_name("NAME=BITS")
      ->allow_extra_args(false);
  add_optional(app, "--overrides", quantize.overrides_file,
               "More of them, as compare --json prints")
      ->type_name("FILE");
  app.add_flag("-f,--force", quantize.force, "Overwrite the output");
  add_count(app, "-t,--threads", quantize.threads, 0, "By default, every CPU that may be used");
  app.footer(fmt::format(
      "Recipes (q, f16 and bf16 are GGUF, nf4 is bitsandbytes, and the rest are MLX):\n  {}\n\n"
      "Examples:\n"
      "  bitlens quantize openai-community/gpt2 q4_k_m -o gpt2.gguf\n"
      "  bitlens quantize model/ affine_4 --override 'blocks.*.attn.v=8' -o model-mlx/",
      fmt::join(quantize_recipes(), " ")));
}

void describe(CLI::App& app, CompareCommand& compare) {
  app.add_option("MODEL", compare.model, std::string("The reference. ") + kModelHelp)->required();
  app.add_option("OTHER", compare.other, "The same model otherwise; --quantize applies to it alone")
      ->required();
  app.add_option("--file", compare.file, "A file that holds the text")->required();
  add_count(app, "--window", compare.options.window, 2,
            "Tokens per window; min(context, 512) if unset");
  add_count(app, "--sample", compare.options.sample, 2, "Tokens on which to look inside the model")
      ->default_str(std::to_string(compare.options.sample));
  add_megabytes(app, "--budget", compare.options.budget,
                "What overrides may add; by default as much as mixed_4_8 does");
  app.add_flag("--no-overrides", compare.skips_tensors, "Skip the slow trial of each tensor");
  add_count(app, "--top", compare.top, 1, "Rows in each table")->default_str("10");
  app.add_flag("--json", compare.json, "Print JSON, with every row");
  add_optional(app, "--html", compare.html, "Also write a page with heat maps")->type_name("FILE");
  add_load_options(app, compare.load);
  add_load_choice(
      app, "--other-dtype", {"auto", "f32", "bf16", "f16"}, "For OTHER, in place of --dtype",
      [&compare](const std::string& name) { compare.other_dtype.emplace(find_dtype(name)); });
  add_load_choice(app, "--other-math", {"fast", "exact"}, "For OTHER, in place of --math",
                  [&compare](const std::string& name) { compare.other_math = find_math(name); });
  app.footer(
      "Examples:\n"
      "  bitlens compare model/ model.gguf --file wiki.txt --html report.html\n"
      "  bitlens compare model/ model/ --quantize affine_4 --file wiki.txt --json > found.json");
}

void describe(CLI::App& app, PullCommand& pull) {
  app.add_option("MODEL", pull.model, "A Hugging Face name: owner/name[@REVISION][:QUANT]")
      ->required();
  app.footer("Example:\n  bitlens pull HuggingFaceTB/SmolLM2-360M-Instruct");
}

void describe(CLI::App& app, ListCommand& list) { app.add_flag("--json", list.json, "Print JSON"); }

void describe(CLI::App& app, RemoveCommand& remove) {
  app.add_option("MODEL", remove.models, "As `list` names it; owner/name alone is all that it has")
      ->required();
  app.footer(
      "Other Hugging Face tools share the cache.\n\nExample:\n  bitlens rm openai-community/gpt2");
}

template <class Command>
void add_command(CLI::App& program, Arguments& arguments, const std::string& name,
                 const std::string& summary) {
  const auto command = std::make_shared<Command>();
  CLI::App& app = *program.add_subcommand(name, summary);
  describe(app, *command);
  app.add_flag("-v,--verbose", arguments.verbose, "Log what is being done");
  app.callback([&arguments, command] { arguments.command = *command; });
}

/// The choices that CLI11 shows in help, as in "NAME:{fast,exact}".
std::vector<std::string> values_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  if (type == "RECIPE") return quantize_recipes();
  const size_t brace = type.find('{');
  if (brace == std::string::npos) return {};
  std::vector<std::string> values;
  std::istringstream list(type.substr(brace + 1, type.size() - brace - 2));
  for (std::string value; std::getline(list, value, ',');) values.push_back(value);
  return values;
}

std::vector<CommandWords> words_of(CLI::App& program) {
  std::vector<CommandWords> commands;
  for (const CLI::App* command : program.get_subcommands(nullptr)) {
    CommandWords& words =
        commands.emplace_back(CommandWords{command->get_name(), command->get_description()});
    for (const CLI::Option* option : command->get_options()) {
      const bool takes_value = option->get_items_expected_max() > 0;
      const std::string letter = option->get_snames().empty() ? "" : option->get_snames()[0];
      for (const std::string& name : option->get_lnames())
        words.flags.push_back(
            {name, option->get_description(), values_of(*option), letter, takes_value});
    }
  }
  return commands;
}

void add_completion(CLI::App& program, Arguments& arguments) {
  CLI::App& app = *program.add_subcommand("completion", "Print a shell's completion script");
  const auto print = [&](const std::string& shell) {
    arguments.command = PrintCommand{completion_script(shell, words_of(program))};
  };
  add_text(app, "SHELL", "The shell", print)
      ->required()
      ->check(CLI::IsMember({"bash", "zsh", "fish"}));
  app.footer("Examples:\n  source <(bitlens completion bash)\n  bitlens completion fish | source");
}

}  // namespace

Arguments parse_arguments(int count, const char* const* words) {
  Arguments arguments;
  CLI::App program("Runs quantized language models exactly as stored.", "bitlens");
  program.set_version_flag("--version", "bitlens " BITLENS_VERSION);
  program.add_flag("-v,--verbose", arguments.verbose, "Log what is being done");
  program.require_subcommand(0, 1);
  program.footer(
      "Examples:\n"
      "  bitlens run                   chat with a small model\n"
      "  bitlens serve model.gguf      serve APIs, and a page that looks inside the model\n"
      "  bitlens inspect model.gguf    see how a checkpoint is quantized\n"
      "  bitlens run --help            list a command's options");
  add_command<RunCommand>(program, arguments, "run", "Stream a reply, or chat");
  add_command<InspectCommand>(program, arguments, "inspect", "Show sizes and encodings");
  add_command<TokenizeCommand>(program, arguments, "tokenize", "Print a text's token ids");
  add_command<LogitsCommand>(program, arguments, "logits", "Write every position's logits");
  add_command<EmbedCommand>(program, arguments, "embed", "Embed or rerank texts");
  add_command<PerplexityCommand>(program, arguments, "perplexity", "Score a text");
  add_command<BenchCommand>(program, arguments, "bench", "Measure speed and memory");
  add_command<ServeCommand>(program, arguments, "serve", "Serve the APIs and the page");
  add_command<QuantizeCommand>(program, arguments, "quantize", "Write GGUF, MLX or NF4");
  add_command<CompareCommand>(program, arguments, "compare", "Show what a quantization cost");
  add_command<PullCommand>(program, arguments, "pull", "Download a model");
  add_command<ListCommand>(program, arguments, "list", "List the downloaded models");
  add_command<RemoveCommand>(program, arguments, "rm", "Remove downloaded models");
  add_completion(program, arguments);

  try {
    const std::vector<std::string> own =
        in_our_words({words + 1, words + count}, words_of(program));
    program.parse(std::vector(own.rbegin(), own.rend()));
  } catch (const CLI::CallForHelp&) {
    return {PrintCommand{program.help()}};
  } catch (const CLI::CallForVersion& version) {
    return {PrintCommand{std::string(version.what()) + "\n"}};
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (program.get_subcommands().empty()) return {PrintCommand{program.help()}};
  return arguments;
}

}  // namespace bitlens::cli
