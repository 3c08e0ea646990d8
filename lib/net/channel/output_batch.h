// A serialized wire::OutputBatch, written with one copy of the ranks' bytes and read with none.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "lib/base/loop/envelope.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

// Adds one chunk to the batch. `label` is the Output without its data.
void append_output(std::string& batch, const v1::Output& label, Envelope data);

// Calls `take` for each chunk in order, and stops at the first that is malformed.
void for_each_output(
    std::string_view batch,
    const std::function<void(const v1::Output& label, std::string_view data)>& take);

}  // namespace rankd
