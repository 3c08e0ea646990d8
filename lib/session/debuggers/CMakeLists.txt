# Lets debuggers and tools find a job's ranks. Debuggers watches the job's record, and builds a
# ProcessTable of each rank's host, program and pid. It publishes that table in two ways: in the
# MPIR symbols, which a debugger reads from rankrun's memory, and to PMIx tools. A tool finds
# rankrun by the files of a ToolRendezvous. ToolConnections then starts a PMIx server for it, and
# relays the table, the output and signals.
rankd_library(debuggers
  SOURCES debuggers.cc mpir_symbols.cc process_table.cc tool_connections.cc tool_rendezvous.cc
  DEPENDS rankd::attempt rankd::supervise)
# Debuggers want the types of the MPIR symbols.
set_source_files_properties(mpir_symbols.cc PROPERTIES COMPILE_OPTIONS -g)
