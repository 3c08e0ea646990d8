// Opens and copies whichever store a configuration names.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "lib/controller/store/postgres.h"
#include "lib/service/config/config.h"

namespace rankd {

// Refuses a `database` that is not in libpq's notation, or whose password others can read.
Result<> check_database_setting(const ControllerConfig& config);

PostgresOptions postgres_options(const ControllerConfig& config);

// `epoch` and `on_lost` are as for open_postgres().
Result<std::unique_ptr<Database>> open_database(const ControllerConfig& config, uint64_t epoch = 0,
                                                const OnDatabaseLost& on_lost = nullptr);

// Copies a store that is in use to a new SQLite file, which is marked as a backup, and has no
// variables of jobs.
Result<> back_up_store(const ControllerConfig& config, const std::string& path);

// These two fail while a controller uses the store.
Result<> export_store(const ControllerConfig& config, const std::string& path);
Result<> import_store(const ControllerConfig& config, const std::string& path);

}  // namespace rankd
