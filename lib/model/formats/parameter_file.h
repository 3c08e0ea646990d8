// Open MPI's files of parameters: mca-params.conf, and those that --tune and -am name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/model/formats/text_file.h"

namespace rankd {

struct Parameter {
  enum class Kind {
    // "NAME = VALUE", or "--mca NAME VALUE".
    kMca,
    // "-x NAME=VALUE", or "-x NAME" for the caller's value.
    kVariable,
  };

  Kind kind = Kind::kMca;
  std::string name;
  // Unset only for "-x NAME".
  std::optional<std::string> value;
  // "FILE:LINE", for messages.
  std::string place;
};

// Gives the parameters in the order written.
Result<std::vector<Parameter>> parse_parameter_file(const TextFile& file);

}  // namespace rankd
