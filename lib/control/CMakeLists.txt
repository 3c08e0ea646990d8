rankd_library(control
  SOURCES allocations.cc census.cc controller.cc job_queue.cc job_table.cc node_table.cc orders.cc
          queries.cc name_service.cc requests.cc switchboard.cc
  DEPENDS rankd::command rankd::job rankd::placement)
