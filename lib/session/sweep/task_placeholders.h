// Checks the placeholders %{item} and %{task} before a sweep starts.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/session/sweep/items.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// The spec's arguments, variables and paths in which %{item} and %{task} are replaced.
std::vector<std::string*> texts_with_placeholders(v1::JobSpec& spec);

// Refuses any other %{WORD}, unless the spec has --expand, and turns %%{WORD} into a literal one.
// Of the programs' variables, only the `chosen` ones are checked.
Result<> check_task_placeholders(std::span<const std::string> chosen, v1::JobSpec& spec);

// Adds /%{task} to an output folder that would be the same for all tasks.
void give_each_task_an_output_folder(v1::JobSpec& spec);

// Refuses items that would give two tasks the same output folder, or an output folder outside the
// common one.
Result<> check_output_folders(const v1::JobSpec& spec, const Items& items);

// The folder that holds the output folders of all tasks. Empty if that is the working directory.
std::string common_output_folder(const v1::JobSpec& spec);

}  // namespace rankd
