#include "hub/checksum.h"

#include <openssl/evp.h>

#include <array>
#include <fstream>
#include <memory>
#include <vector>

#include "base/error.h"

namespace bitlens::hub {
namespace {

std::string digest_file(const EVP_MD* algorithm, std::string_view prefix,
                        const std::filesystem::path& path) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  if (!context || EVP_DigestInit_ex(context.get(), algorithm, nullptr) != 1) {
    fail("OpenSSL cannot compute the checksum of {}", path.string());
  }
  EVP_DigestUpdate(context.get(), prefix.data(), prefix.size());

  // Read, not mapped, so that a large file does not count towards the process's peak memory.
  std::ifstream file(path, std::ios::binary);
  std::vector<char> buffer(size_t{1} << 20);
  while (file) {
    file.read(buffer.data(), std::ssize(buffer));
    EVP_DigestUpdate(context.get(), buffer.data(), static_cast<size_t>(file.gcount()));
  }
  if (!file.eof()) fail("cannot read {}", path.string());

  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context.get(), digest.data(), &size);
  std::string digits;
  for (unsigned i = 0; i < size; ++i) digits += fmt::format("{:02x}", digest[i]);
  return digits;
}

}  // namespace

std::string lfs_hash(const std::filesystem::path& file) {
  return digest_file(EVP_sha256(), "", file);
}

std::string git_hash(const std::filesystem::path& file) {
  const std::string header = fmt::format("blob {}", std::filesystem::file_size(file)) + '\0';
  return digest_file(EVP_sha1(), header, file);
}

}  // namespace bitlens::hub
