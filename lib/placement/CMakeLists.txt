rankd_library(placement
  SOURCES draft.cc exact_places.cc gpu_choice.cc host_selection.cc mapping.cc numbering.cc
          pinning.cc planner.cc rules.cc seating.cc
  DEPENDS rankd::api rankd::topology)
