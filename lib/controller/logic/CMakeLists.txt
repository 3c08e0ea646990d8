rankd_library(controller_logic
  SOURCES actions.cc administration.cc allocations.cc cluster_stats.cc controller.cc job_history.cc
          job_queue.cc job_recovery.cc job_table.cc kept_answers.cc listings.cc name_service.cc
          node_table.cc orders.cc request_router.cc rights.cc spool_reads.cc submissions.cc
          rank_request_server.cc exec_relay.cc samplings.cc time_limits.cc
          waiting_jobs.cc watchers.cc accounts.cc audit.cc cluster_events.cc quotas.cc
          entitlements.cc tenancy.cc deadlines.cc ledger.cc node_holdings.cc node_questions.cc
          job_planner.cc restarts.cc silence_watch.cc
  DEPENDS rankd::command rankd::frame rankd::job rankd::placement rankd::records_wire
          rankd::report)
