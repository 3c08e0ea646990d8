// What to write in place of srun's and torchrun's options. rankrun does not accept those options,
// because several look like its own and mean something else.
#pragma once

#include <span>
#include <string_view>

namespace rankd {

// The advice for one foreign option.
struct Suggestion {
  std::string_view launcher;
  // The option's spellings, with their dashes, separated by spaces.
  std::string_view spellings;
  // One sentence, without a full stop.
  std::string_view advice;
};

std::span<const Suggestion> suggestions();

// Null if the option is neither launcher's. An underscore counts as a dash, as it does to torchrun.
const Suggestion* find_suggestion(std::string_view spelling);

}  // namespace rankd
