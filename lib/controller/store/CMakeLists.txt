rankd_library(store
  SOURCES accounting_file.cc accounting_writer.cc committer.cc database.cc schema.cc sql_store.cc
          sqlite_database.cc stored_accounts.cc stored_variables.cc variable_eraser.cc
  DEPENDS rankd::controller_logic rankd::loop rankd::report OpenSSL::Crypto spdlog::spdlog SQLite3::SQLite3
          ZLIB::ZLIB)
if(RANKD_HAS_POSTGRESQL)
  target_sources(rankd_store PRIVATE postgres_connection.cc postgres_database.cc postgres_lock.cc)
  target_link_libraries(rankd_store PRIVATE PkgConfig::libpq)
  # Nothing links this. It gives the linter the file's flags.
  add_library(store_without_postgres OBJECT EXCLUDE_FROM_ALL without_postgres.cc)
  rankd_use(store_without_postgres PRIVATE rankd::core)
else()
  target_sources(rankd_store PRIVATE without_postgres.cc)
endif()
