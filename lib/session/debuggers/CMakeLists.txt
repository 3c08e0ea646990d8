# Serves debuggers.
rankd_library(debuggers
  SOURCES debuggers.cc mpir_symbols.cc process_table.cc tool_connections.cc tool_rendezvous.cc
  DEPENDS rankd::attempt rankd::supervise)
# Debuggers want the types of the MPIR symbols.
set_source_files_properties(mpir_symbols.cc PROPERTIES COMPILE_OPTIONS -g)
