rankd_library(placement
  SOURCES plan_builder.cc exact_places.cc gpu_choice.cc gpu_seats.cc gpu_shares.cc gpu_visibility.cc
          host_selection.cc mapping.cc memory_use.cc nic_choice.cc nic_variables.cc numbering.cc
          pinning.cc planner.cc rules.cc node_filling.cc node_mapper.cc spares.cc
          thread_variables.cc
  DEPENDS rankd::api rankd::topology)
