#pragma once

// A writer stages its output under a temporary name, and holds a lock on it. The system drops the
// locks of a killed process, which tells its leavings from the work of a live one.

#include <filesystem>
#include <vector>

namespace bitlens {

/// A fresh hidden name in `folder`.
std::filesystem::path temporary_name(const std::filesystem::path& folder);
bool is_temporary_name(const std::filesystem::path& path);

/// What `folder` holds, less what has a temporary name.
std::vector<std::filesystem::path> lasting_entries(const std::filesystem::path& folder);

/// `path` made absolute, with links followed and no slash at its end.
std::filesystem::path final_path(const std::filesystem::path& path);

/// Locks an open file or folder until it is closed. False: another process holds it. A file system
/// with no locks counts as success, as nothing is cleared there.
bool try_to_claim(int descriptor);

/// Whether `path` still names what `descriptor` has open.
bool is_open_as(const std::filesystem::path& path, int descriptor);

/// Removes the temporary files and folders in `folder` that no live writer has claimed.
void clear_abandoned(const std::filesystem::path& folder);

}  // namespace bitlens
