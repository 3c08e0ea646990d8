cmake_minimum_required(VERSION 3.25)
# gRPC's package needs C.
project(rankd_example LANGUAGES C CXX)

find_package(rankd 0.1 REQUIRED)

add_executable(run_in_allocation run_in_allocation.cc)
target_link_libraries(run_in_allocation PRIVATE rankd::client)
