// Jobs' variables in the store. A job's variables are not in its events, but encrypted in a row of
// their own, under a key that only this job has. A database leaves copies of deleted rows in its
// files, and clearing those copies is cheap for a table that has only small keys.
#pragma once

#include "lib/controller/logic/store.h"
#include "lib/controller/store/database.h"

namespace rankd {

// Stores the variables of a job's first event, and takes them out of the event.
Result<> store_variables(Database& database, v1::JobEvent& submitted);
// Puts the variables back into the job's first event, or sets `lacks_variables`.
Result<> load_variables(Database& database, StoredJob& job);
Result<> delete_variables(Database& database, JobId job);

// These two are Store::upgrade() and Store::erase_old_variables().
Result<> move_variables_out_of_events(Database& database);
Result<ErasureStep> erase_variables_in_events(Database& database, EventPlace from);

}  // namespace rankd
