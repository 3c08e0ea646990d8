rankd_library(placement
  SOURCES plan_builder.cc exact_places.cc gpu_choice.cc host_selection.cc mapping.cc numbering.cc
          pinning.cc planner.cc rules.cc node_mapper.cc
  DEPENDS rankd::api rankd::topology)
