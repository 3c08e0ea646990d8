# find_package(rankd) defines the target rankd::client.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
# Only protobuf's own package, which Debian leaves out, knows of the Abseil that it may need.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_dependency(Protobuf)
endif()
find_dependency(gRPC CONFIG)
include(${CMAKE_CURRENT_LIST_DIR}/rankd-targets.cmake)
