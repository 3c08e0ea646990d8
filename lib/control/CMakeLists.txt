rankd_library(control
  SOURCES actions.cc allocations.cc census.cc controller.cc job_queue.cc job_recovery.cc
          job_table.cc kept_answers.cc name_service.cc node_requests.cc node_table.cc orders.cc queries.cc
          requests.cc switchboard.cc
  DEPENDS rankd::command rankd::frame rankd::job rankd::placement)
