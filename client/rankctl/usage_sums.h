// What `rankctl usage` prints. docs/reference/accounting.md defines it.
#pragma once

#include <span>
#include <string>

#include "client/rankctl/listings.h"

namespace rankd {

// `period` is "day", "month", "year" or "all".
std::string sum_usage(std::span<const v1::DailyUsage> days, const std::string& period,
                      ListingFormat format);

}  // namespace rankd
