#include "bitlens/hub.h"

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <future>

#include "base/files.h"
#include "bitlens/inspect.h"
#include "bitlens/log.h"
#include "hub/download.h"
#include "hub/mock_hub.h"
#include "hub/selection.h"
#include "hub/settings.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/writers.h"

namespace bitlens::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

constexpr const char* kName = "owner/name";
constexpr const char* kWeights = "model.safetensors";

std::set<std::string> names_in(const fs::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) {
    names.insert(entry.path().filename().string());
  }
  return names;
}

class Hub : public ::testing::Test {
 protected:
  Hub() {
    for (const char* name :
         {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE",
          "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "HF_HUB_DOWNLOAD_TIMEOUT", "XDG_CACHE_HOME",
          "TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"}) {
      unsetenv(name);
    }
    setenv("no_proxy", "127.0.0.1", 1);
    setenv("HF_HOME", home.path().c_str(), 1);
    setenv("HF_ENDPOINT", server.url().c_str(), 1);
    for (int i = 0; weights.size() < 1'000'000; ++i) weights += std::to_string(i);
    weights.resize(1'000'000);
    server.files = {{"config.json", "{}"},
                    {"tokenizer.json", "hello\n"},
                    {kWeights, weights},
                    {"pytorch_model.bin", "unwanted"},
                    {"onnx/model.safetensors", "unwanted"}};
  }

  fs::path repository() const { return home.path() / "hub/models--owner--name"; }

  void leave_partial(std::string_view content) const {
    home.write("hub/models--owner--name/blobs/" + server.hash(kWeights) + ".incomplete", content);
  }

  bool fetches_right_weights() const {
    return read_file(resolve_model(kName) / kWeights) == weights;
  }

  static void resolve() { resolve_model(kName); }

  TemporaryFolder home;
  MockHub server;
  std::string weights;
};

TEST_F(Hub, FetchesWhatIsNeededIntoTheStandardLayout) {
  const fs::path folder = resolve_model(kName);
  EXPECT_EQ(folder, repository() / "snapshots" / server.commit);
  EXPECT_THAT(names_in(folder), ElementsAre("config.json", kWeights, "tokenizer.json"));
  EXPECT_EQ(read_file(repository() / "refs/main"), server.commit);
  EXPECT_EQ(fs::read_symlink(folder / kWeights), "../../blobs/" + server.hash(kWeights));
  // From `echo hello | git hash-object --stdin`.
  EXPECT_EQ(fs::read_symlink(folder / "tokenizer.json"),
            "../../blobs/ce013625030ba8dba906f756967f9e9ca394464a");
  EXPECT_TRUE(read_file(folder / kWeights) == weights);
  EXPECT_THAT(read_file(home.path() / "hub/CACHEDIR.TAG"), ::testing::StartsWith("Signature: "));
}

TEST_F(Hub, ANewCommitFetchesOnlyWhatChanged) {
  resolve();
  server.commit = std::string(40, 'b');
  server.files["config.json"] = "{ }";
  EXPECT_EQ(read_file(resolve_model(kName) / "config.json"), "{ }");
  EXPECT_EQ(server.downloads(kWeights).size(), 1);
}

TEST_F(Hub, AVocabularyComesWithoutWeightsAndIsNoOfflineModel) {
  EXPECT_THAT(names_in(resolve_model(kName, {.vocabulary_only = true})),
              ElementsAre("config.json", "tokenizer.json"));
  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_THAT(resolve, FailsWith("HF_HUB_OFFLINE", "weights"));
}

TEST_F(Hub, AnUnknownFamilyIsRefusedBeforeItsWeightsButGivesItsVocabulary) {
  const auto checked = [] { resolve_model(kName, {.check = check_family}); };
  server.files["config.json"] = R"({"model_type": "llama", "text_config": {"model_type": "new"}})";
  EXPECT_THAT(checked, FailsWith(kName, "unknown model family \"new\""));
  EXPECT_THAT(names_in(resolve_model(kName, {.vocabulary_only = true, .check = check_family})),
              ElementsAre("config.json", "tokenizer.json"));
  EXPECT_THAT(checked, FailsWith("unknown model family"));
  EXPECT_THAT(server.downloads(kWeights), ::testing::IsEmpty());

  server.commit = std::string(40, 'b');
  server.files["config.json"] = R"({"model_type": "new", "text_config": {"model_type": "llama"}})";
  checked();
  EXPECT_EQ(server.downloads(kWeights).size(), 1);
}

/// The start of a GGUF file, whose keys go on for `padding` bytes more.
std::string gguf_of(const std::string& architecture, const char* key, size_t padding) {
  return GgufWriter::write({{"general.architecture", architecture},
                            {architecture + key, 2},
                            {"tokenizer.chat_template", std::string(padding, ' ')}},
                           {});
}

TEST_F(Hub, AnUnknownArchitectureIsRefusedByTheStartOfItsFile) {
  uint64_t fetched = 0;
  ResolveOptions options{
      .on_progress = [&](const DownloadProgress& now) { fetched = now.done_bytes; },
      .check = check_family};
  const auto checked = [&] { return read_file(resolve_model(kName, options)); };
  server.files = {{"m.gguf", gguf_of("new", ".block_count", 4'000'000)}};
  EXPECT_THAT(checked, FailsWith("unknown model family \"new\""));
  EXPECT_THAT(checked, FailsWith("unknown model family \"new\""));
  EXPECT_LT(fetched, 1'000'000);
  options.vocabulary_only = true;
  EXPECT_TRUE(checked() == server.files["m.gguf"]);

  options.vocabulary_only = false;
  for (const std::string& file :
       {gguf_of("gptoss", ".block_count", 1'000'000), gguf_of("flux", ".other", 1'000'001)}) {
    ++server.commit[0];
    server.files = {{"m.gguf", file}};
    EXPECT_TRUE(checked() == file);
  }
}

TEST_F(Hub, AnUnknownArchitectureIsRefusedByAFirstPartThatHasNoWeights) {
  server.files = {{"m-00001-of-00002.gguf", gguf_of("new", ".block_count", 1)},
                  {"m-00002-of-00002.gguf", weights}};
  EXPECT_THAT([] { resolve_model(kName, {.check = check_family}); }, FailsWith("family \"new\""));
  EXPECT_THAT(server.downloads("m-00002-of-00002.gguf"), ::testing::IsEmpty());
}

TEST_F(Hub, FetchesOnlyTheIndexedShards) {
  server.files["model.safetensors.index.json"] = R"({"weight_map": {"w": "a.safetensors"}})";
  server.files["a.safetensors"] = "shard";
  EXPECT_THAT(names_in(resolve_model(kName)),
              ElementsAre("a.safetensors", "config.json", "model.safetensors.index.json",
                          "tokenizer.json"));
}

TEST_F(Hub, FetchesEveryPartOfASplitGguf) {
  server.files = {{"Q8_0/a b-Q8_0-00001-of-00002.gguf", "one"},
                  {"Q8_0/a b-Q8_0-00002-of-00002.gguf", "two"},
                  {"a b-Q4_K_M.gguf", "small"}};
  const fs::path first = resolve_model("owner/name:q8_0");
  EXPECT_EQ(read_file(first), "one");
  EXPECT_EQ(read_file(first.parent_path() / "a b-Q8_0-00002-of-00002.gguf"), "two");
  EXPECT_EQ(read_file(resolve_model(kName)), "small");
}

TEST_F(Hub, FetchesOtherTokenizerFilesOnlyWhereTheyAreNeeded) {
  const auto vocabulary = [&](char commit) {
    server.commit = std::string(40, commit);
    return names_in(resolve_model(kName, {.vocabulary_only = true}));
  };
  server.files.insert({{"vocab.json", "{}"}, {"merges.txt", "a b"}, {"tekken.json", "{ }"}});
  EXPECT_THAT(vocabulary('a'), ElementsAre("config.json", "tokenizer.json"));
  server.files.erase("tokenizer.json");
  EXPECT_THAT(vocabulary('b'), ElementsAre("config.json", "tekken.json"));
  server.files.erase("tekken.json");
  EXPECT_THAT(vocabulary('c'), ElementsAre("config.json", "merges.txt", "vocab.json"));
  server.files.erase("merges.txt");
  EXPECT_THAT([&] { vocabulary('d'); }, FailsWith("no tokenizer.json", "merges.txt"));
}

TEST_F(Hub, KeepsEachRevisionApart) {
  const fs::path of_main = resolve_model(kName);
  server.revision = "refs%2Fpr%2F7";
  server.commit = std::string(40, 'b');
  const fs::path of_request = resolve_model("owner/name@refs/pr/7");
  EXPECT_EQ(of_request, repository() / "snapshots" / server.commit);
  EXPECT_EQ(read_file(repository() / "refs/refs/pr/7"), server.commit);
  EXPECT_THAT([] { resolve_model("owner/name@absent"); }, FailsWith("@absent", "404"));

  server.revision = server.commit;
  EXPECT_EQ(resolve_model("owner/name@" + server.commit), of_request);
  EXPECT_THAT(names_in(repository() / "refs"), ElementsAre("main", "refs"));

  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_EQ(resolve_model(kName), of_main);
  EXPECT_EQ(resolve_model("owner/name@refs/pr/7"), of_request);
  EXPECT_EQ(resolve_model("owner/name@" + server.commit), of_request);
  EXPECT_THAT([] { resolve_model("owner/name@" + std::string(40, 'c')); }, FailsWith("no copy"));
}

TEST_F(Hub, AnAddressLeadsToItsFileOnTheEndpoint) {
  server.revision = "v2";
  server.files = {{"Q8_0/a b-00001-of-00002.gguf", "one"},
                  {"Q8_0/a b-00002-of-00002.gguf", "two"},
                  {"a b-Q4_K_M.gguf", "small"}};
  const fs::path first = resolve_model(
      "https://huggingface.co/owner/name/resolve/v2/Q8_0/a%20b-00001-of-00002.gguf?download=true");
  EXPECT_EQ(read_file(first), "one");
  EXPECT_EQ(read_file(first.parent_path() / "a b-00002-of-00002.gguf"), "two");
  EXPECT_THAT([&] { resolve_model(server.url() + "/owner"); }, FailsWith("address of a model"));
}

TEST_F(Hub, FetchesAVeryLargeFileInRanges) {
  hub::Settings settings = hub::read_settings();
  settings.largest_request_bytes = 400'000;
  hub::HttpClient client(settings);
  const hub::RepositoryCache cache(settings.cache, kName);
  const hub::RemoteFile file{kWeights, weights.size(), server.hash(kWeights)};
  const std::string url = server.url() + "/owner/name/resolve/" + server.commit + "/" + kWeights;
  const auto ranges_of_download = [&] {
    const size_t earlier = server.requests().size();
    hub::download_blob(client, url, file, cache, {});
    EXPECT_TRUE(read_file(cache.blob(file)) == weights);
    fs::remove(cache.blob(file));
    const std::vector<MockHub::Request> requests = server.requests();
    std::string ranges;
    for (size_t i = earlier; i < requests.size(); ++i) ranges += requests[i].range + " ";
    return ranges;
  };
  EXPECT_EQ(ranges_of_download(), "bytes=0-399999 bytes=400000-799999 bytes=800000-999999 ");
  leave_partial(weights.substr(0, 100'000));
  server.bytes_per_connection = 300'000;
  EXPECT_EQ(ranges_of_download(), "bytes=100000-499999 bytes=400000-799999 bytes=700000-999999 ");
  server.bytes_per_connection = 0;
  server.ignore_ranges = true;
  EXPECT_EQ(ranges_of_download(), "bytes=0-399999 ");
}

TEST_F(Hub, ResumesAfterBeingStopped) {
  uint64_t done = 0;
  const auto stop = [&](const DownloadProgress& progress) {
    done = progress.done_bytes;
    if (progress.file == kWeights) throw std::logic_error("stop");
  };
  EXPECT_THROW(resolve_model(kName, {.on_progress = stop}), std::logic_error);
  EXPECT_TRUE(fetches_right_weights());
  EXPECT_EQ(server.downloads(kWeights).back().range, "bytes=" + std::to_string(done) + "-");
}

TEST_F(Hub, GoesOnAsLongAsDroppedConnectionsBringSomething) {
  server.bytes_per_connection = 200'000;
  EXPECT_TRUE(fetches_right_weights());
  EXPECT_EQ(server.downloads(kWeights).size(), 5);
}

TEST_F(Hub, AbandonsAStalledConnection) {
  setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1", 1);
  server.stall_once = true;
  EXPECT_TRUE(fetches_right_weights());
  EXPECT_GE(server.downloads("config.json").size(), 2);
}

TEST_F(Hub, StartsAgainIfTheServerIgnoresTheRange) {
  leave_partial(weights.substr(0, 1000));
  server.ignore_ranges = true;
  EXPECT_TRUE(fetches_right_weights());
  EXPECT_EQ(server.downloads(kWeights).size(), 1);
}

TEST_F(Hub, StartsAgainIfThePartialFileIsWrong) {
  leave_partial("wrong");
  EXPECT_TRUE(fetches_right_weights());
}

TEST_F(Hub, RejectsDamagedContent) {
  server.substitutes[kWeights] = std::string(weights.size(), 'x');
  EXPECT_THAT(resolve, FailsWith(kWeights, "checksum", server.hash(kWeights)));
  server.substitutes[kWeights] = "short";
  EXPECT_THAT(resolve, FailsWith("expected 1000000 bytes, found 5"));
  server.substitutes[kWeights] = weights + "x";
  EXPECT_THAT(resolve, FailsWith("longer"));
  EXPECT_FALSE(fs::exists(repository() / "blobs" / server.hash(kWeights)));
}

TEST_F(Hub, TwoAtOnceDownloadOnce) {
  server.bytes_per_connection = 600'000;
  auto other = std::async(std::launch::async, [&] { return fetches_right_weights(); });
  EXPECT_TRUE(fetches_right_weights());
  EXPECT_TRUE(other.get());
  EXPECT_EQ(server.downloads(kWeights).size(), 2);
}

TEST_F(Hub, OfflineUsesTheCacheAlone) {
  const fs::path folder = resolve_model(kName);
  const size_t requests = server.requests().size();
  setenv("HF_HUB_OFFLINE", "true", 1);
  EXPECT_EQ(resolve_model(kName), folder);
  EXPECT_THAT([] { resolve_model("owner/other"); }, FailsWith("owner/other", "HF_HUB_OFFLINE"));
  EXPECT_EQ(server.requests().size(), requests);
}

TEST_F(Hub, FallsBackToTheCacheWhenTheHubIsGone) {
  fs::path folder;
  {
    MockHub brief;
    brief.files = server.files;
    setenv("HF_ENDPOINT", brief.url().c_str(), 1);
    folder = resolve_model(kName);
  }
  EXPECT_EQ(resolve_model(kName), folder);
  EXPECT_THAT([] { resolve_model("owner/other"); }, FailsWith("cannot reach"));
}

TEST_F(Hub, RetriesAPassingFailure) {
  server.refusal_status = 503;
  server.refusals = 2;
  EXPECT_TRUE(fetches_right_weights());
}

TEST_F(Hub, WaitsUntilItsRateLimitResets) {
  server.refusal_status = 429;
  server.refusals = 1;
  server.refusal_headers = {{"RateLimit", R"("api";r=0;t=1)"}};
  std::string messages;
  set_log_handler([&](LogLevel /*level*/, std::string_view message) { messages += message; });
  EXPECT_TRUE(fetches_right_weights());
  set_log_handler({});
  EXPECT_THAT(messages, ::testing::HasSubstr("trying again in 1000 ms"));
}

TEST_F(Hub, GoesOnOnceAFullDiskHasRoom) {
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{300'000, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THAT(resolve, FailsWith("cannot write", ".incomplete"));
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_TRUE(fetches_right_weights());
  EXPECT_EQ(server.downloads(kWeights).back().range, "bytes=300000-");
  EXPECT_TRUE(read_file(home.path() / "hub/CACHEDIR.TAG").starts_with("Signature: 8a477f59"));
}

TEST_F(Hub, ExplainsRefusals) {
  server.refusals = 100;
  for (const auto& [status, advice] : std::map<int, std::string>{
           {401, "HF_TOKEN"}, {403, "terms"}, {404, "not found"}, {429, "try again later"}}) {
    server.refusal_status = status;
    EXPECT_THAT(resolve, FailsWith(kName, "HTTP " + std::to_string(status), advice));
  }
}

TEST_F(Hub, TheTokenGoesToTheEndpointOnly) {
  MockHub storage;
  storage.files = server.files;
  server.storage_url = storage.url();
  setenv("HF_TOKEN", "secret", 1);
  EXPECT_TRUE(fetches_right_weights());
  for (const auto& request : server.requests()) EXPECT_EQ(request.authorization, "Bearer secret");
  EXPECT_EQ(storage.requests().size(), 3);
  for (const auto& request : storage.requests()) EXPECT_EQ(request.authorization, "");
}

TEST_F(Hub, FileNamesCannotLeaveTheCache) {
  server.files = {{"../../../../escaped.gguf", "x"}, {(home.path() / "root.gguf").string(), "x"}};
  EXPECT_THAT(resolve, FailsWith("no GGUF or safetensors"));
  EXPECT_THAT(names_in(home.path()), ElementsAre());
}

TEST_F(Hub, PathsNeverReachTheNetwork) {
  EXPECT_EQ(resolve_model(home.path().string()), home.path());
  // Relative paths must not find what happens to lie around the checkout.
  const fs::path original = fs::current_path();
  fs::create_directory(home.path() / "empty");
  fs::current_path(home.path() / "empty");
  for (const char* path : {"absent", "./absent", "a/b/c", "models/tiny.gguf", "../a", ""}) {
    EXPECT_THAT([&] { resolve_model(path); }, FailsWith(path, "no such file"));
  }
  fs::current_path(original);
  EXPECT_TRUE(server.requests().empty());
}

TEST_F(Hub, AnUnusableCacheIsAnError) {
  home.write("hub", "a file in the folder's place");
  EXPECT_THAT(resolve, FailsWith("cannot use", home.path().string()));
}

TEST_F(Hub, TheRootOfASharedCacheNeedNotBeWritable) {
  const fs::path root = home.path() / "hub";
  for (const fs::path& folder : {home.path(), repository(), root / ".locks"}) {
    fs::create_directories(folder);
    fs::permissions(folder, fs::perms::all);
  }
  fs::permissions(root, static_cast<fs::perms>(0555));
  constexpr uid_t kNobody = 65534;
  const uid_t user = geteuid();
  if (user == 0 && seteuid(kNobody) != 0) GTEST_SKIP() << "nothing is unwritable for root";
  std::error_code unreachable;
  if (fs::exists(root, unreachable)) {
    EXPECT_NO_THROW(EXPECT_TRUE(fetches_right_weights()));
  }
  ASSERT_EQ(seteuid(user), 0);
  if (unreachable) GTEST_SKIP() << "the folder of temporary files is private";
  EXPECT_FALSE(fs::exists(root / "CACHEDIR.TAG"));
  fs::permissions(root, fs::perms::owner_all);
}

TEST_F(Hub, SettingsFollowTheEnvironment) {
  home.write("token", "stored\n");
  EXPECT_EQ(hub::read_settings().token, "stored");
  setenv("HF_TOKEN", "given", 1);
  EXPECT_EQ(hub::read_settings().token, "given");
  setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "true", 1);
  EXPECT_EQ(hub::read_settings().token, "given");
  unsetenv("HF_TOKEN");
  EXPECT_EQ(hub::read_settings().token, "");
  setenv("TRANSFORMERS_OFFLINE", "1", 1);
  EXPECT_TRUE(hub::read_settings().offline);
  setenv("XDG_CACHE_HOME", "/xdg", 1);
  EXPECT_EQ(hub::read_settings().cache, home.path() / "hub");
  unsetenv("HF_HOME");
  EXPECT_EQ(hub::read_settings().cache, "/xdg/huggingface/hub");
  setenv("HF_HUB_CACHE", "/models", 1);
  EXPECT_EQ(hub::read_settings().cache, "/models");
}

TEST(Selection, PicksAGgufByWholeLabel) {
  const hub::FileSet files = {"m-BF16.gguf", "m-F16.gguf", "m-Q6_K.gguf", "m-Q6_K_L.gguf",
                              "mmproj-F16.gguf"};
  EXPECT_THAT(hub::select_gguf(files, "f16"), ElementsAre("m-F16.gguf"));
  EXPECT_THAT(hub::select_gguf(files, "m-Q6_K_L.gguf"), ElementsAre("m-Q6_K_L.gguf"));
  EXPECT_THAT(hub::select_gguf(files, ""), ElementsAre("m-Q6_K.gguf"));
  EXPECT_THAT([&] { hub::select_gguf(files, "Q6"); }, FailsWith("BF16, F16, Q6_K, Q6_K_L"));
  EXPECT_THAT(
      [] {
        hub::select_gguf({"a-Q4_0.gguf", "b-Q4_0.gguf"}, "Q4_0");
      },
      FailsWith("more than one", "a-Q4_0.gguf, b-Q4_0.gguf"));
}

TEST(Selection, NeverTakesADraftForTheModel) {
  for (const char* draft : {"MTP/mtp-m-Q4_0.gguf", "dflash-m-Q4_0.gguf", "Eagle3-m-Q4_0.gguf",
                            "dspark-m-Q4_0.gguf", "m-mtp-Q4_0.gguf"}) {
    const hub::FileSet files = {"m-UD-Q4_K_XL.gguf", draft};
    EXPECT_THAT(hub::select_gguf(files, ""), ElementsAre("m-UD-Q4_K_XL.gguf"));
    EXPECT_THAT([&] { hub::select_gguf(files, "Q4_0"); }, FailsWith("no GGUF file matches"));
    EXPECT_THAT(hub::select_gguf({"m-Q4_0.gguf", draft}, "Q4_0"), ElementsAre("m-Q4_0.gguf"));
    EXPECT_THAT(hub::select_gguf(files, draft), ElementsAre(draft));
  }
  EXPECT_FALSE(hub::prefers_gguf({"mtp-m-Q4_0.gguf", "mmproj-F16.gguf"}));
  for (const char* model : {"m-MTP-Q4_0.gguf", "m-mtp-Q4_0.gguf"}) {
    EXPECT_THAT(hub::select_gguf({model, "mtp-m-Q4_0.gguf"}, ""), ElementsAre(model));
  }
}

TEST(Names, GiveRepositoryRevisionAndQuant) {
  const std::map<std::string, std::string> parts = {
      {"a/b", "a/b main "},
      {"a/b@gptq-4bit:Q8_0", "a/b gptq-4bit Q8_0"},
      {"a/b:c@d.gguf", "a/b main c@d.gguf"},
      {"hf.co/a/b:Q8_0", "a/b main Q8_0"},
      {"hf.co/a/b@fix/tree/x", "a/b fix/tree/x "},
      {"https://huggingface.co/a/b/?library=x", "a/b main "},
      {"https://hf.co/a/b/tree/refs%2Fpr%2F7/Q8_0", "a/b refs/pr/7 Q8_0"},
      {"huggingface.co/a/b/blob/refs/pr/7/c%2B.gguf", "a/b refs/pr/7 c+.gguf"},
      {"https://huggingface.co/a/b/blob/v1/model.safetensors", "a/b v1 "}};
  for (const auto& [text, expected] : parts) {
    const hub::ModelName name = hub::parse_model_name(text).value_or(hub::ModelName{});
    EXPECT_EQ(name.repository + " " + name.revision + " " + name.quant, expected) << text;
  }
  for (const char* text : {"a/b@", "a/b@../c", "a/b@/c", "a/b@c@d", "models/tiny@2.gguf", "hf.co/a",
                           "hf.co/a/b/tree/%2E%2E", "hf.co/datasets/a/b", "https://a/b"}) {
    EXPECT_FALSE(hub::parse_model_name(text).has_value()) << text;
  }
}

TEST(Selection, IgnoresAStaleIndexButNotAMissingShard) {
  const std::string first = "model-00001-of-00002.safetensors";
  const std::string second = "model-00002-of-00002.safetensors";
  const hub::FileSet stale = {"model-00001-of-00005.safetensors"};
  EXPECT_THAT(hub::select_shards({first, second, "consolidated.safetensors"}, stale),
              ElementsAre(first, second));
  EXPECT_THAT([&] { hub::select_shards({first}, stale); }, FailsWith(second, "missing"));
}

}  // namespace
}  // namespace bitlens::testing
