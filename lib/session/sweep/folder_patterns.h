// Folders whose names have placeholders, such as logs/%{task}, and the checks that each task gets
// one of its own.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "lib/session/sweep/items.h"

namespace rankd {

// The absolute path without links, "." or "..". A link is followed even if its target is not there
// yet.
std::filesystem::path resolve_links(const std::filesystem::path& path);
// Whether `path` is `folder` or lies below it, going by their names alone.
bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder);
bool is_executable_file(const std::filesystem::path& path);

// Adds /%{task} to a pattern that would give all tasks the same folder.
void give_each_task_a_folder(const Items& items, std::string& pattern);

// The folder that holds the folders of all tasks. Empty if that is the working directory.
std::string common_folder(const std::string& pattern);

// Refuses a task whose values lead out of the common folder, by ".." or a leading "/". `what` is
// the folder's name in the message.
Result<> check_stays_inside(const std::string& pattern, const Items& items, uint32_t task,
                            std::string_view what);

// Refuses items that would give two tasks the same output folder, or one outside the common one.
Result<> check_output_folders(const std::string& pattern, const Items& items);

}  // namespace rankd
