// A sweep's report as CSV: the table that the user gave, with each task's outcome beside its row.
#pragma once

#include "lib/report/text_sink.h"
#include "lib/session/sweep/sweep_report.h"

namespace rankd {

// No cell of the report is one that a spreadsheet would take for a formula.
void write_csv_report(const SweepOutcome& sweep, const TextSink& sink);

}  // namespace rankd
