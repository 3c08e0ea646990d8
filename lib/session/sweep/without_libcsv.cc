// Stands in for csv_rows.cc in a build that has no libcsv.
#include "lib/session/sweep/csv_rows.h"

namespace rankd {

Result<> for_each_csv_row(std::string_view /*text*/, char /*separator*/,
                          const std::function<Result<bool>(CsvRow& row)>& /*visit*/) {
  return fail_as(ErrorKind::kUnsupported,
                 "1: this rankrun was built without libcsv, which --table needs; install libcsv "
                 "(Debian's libcsv-dev) and build again, or use rankd's archive or packages");
}

}  // namespace rankd
