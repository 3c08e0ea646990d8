cmake_minimum_required(VERSION 3.25)
project(rankd VERSION 0.2.0 DESCRIPTION "A runtime for MPI jobs" LANGUAGES C CXX)

option(RANKD_WERROR "Treat compiler warnings as errors" OFF)
option(RANKD_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RANKD_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(CTest)
include(GNUInstallDirs)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # The base directory lets checkouts in different folders share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
      CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()

include(scripts/packaging/dependencies.cmake)

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# The linker can then drop each unused function, and a smaller program starts sooner.
add_compile_options(-ffunction-sections -fdata-sections)
if(RANKD_WERROR)
  add_compile_options(-Werror)
endif()
if(RANKD_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
elseif(RANKD_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread
    $<$<COMPILE_LANGUAGE:CXX>:-include${PROJECT_SOURCE_DIR}/tests/sanitizers/thread_prefix.h>)
  add_link_options(-fsanitize=thread)
endif()

# rankd_use(TARGET SCOPE target...) is how the layers are enforced. TARGET can include the headers of
# its own folder and of the libraries that it names, and no others: its include path has a link to
# that folder alone. And it can name only libraries that are already defined, which are below it.
function(rankd_use name scope)
  foreach(library IN LISTS ARGN)
    if(library MATCHES "^rankd::" AND NOT TARGET ${library})
      message(FATAL_ERROR "${name} depends on ${library}, which is not in a layer below it")
    endif()
  endforeach()
  target_link_libraries(${name} ${scope} ${ARGN})
  cmake_path(RELATIVE_PATH CMAKE_CURRENT_SOURCE_DIR BASE_DIRECTORY ${PROJECT_SOURCE_DIR}
             OUTPUT_VARIABLE folder)
  if(folder STREQUAL "proto")
    return()
  endif()
  string(REPLACE / - root ${folder})
  set(root ${PROJECT_BINARY_DIR}/include/${root})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)
  target_include_directories(${name} ${scope} ${root})
endfunction()

# rankd_library(NAME SOURCES file... [DEPENDS target...]) defines the static library rankd::NAME.
function(rankd_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPENDS")
  add_library(rankd_${name} STATIC ${arg_SOURCES})
  rankd_use(rankd_${name} PUBLIC ${arg_DEPENDS})
  add_library(rankd::${name} ALIAS rankd_${name})
endfunction()

# rankd_program(NAME SOURCES file... DEPENDS target... [GRPC]) defines and installs a program.
# One without GRPC is linked so that it starts quickly; see proto/CMakeLists.txt.
function(rankd_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GRPC" "" "SOURCES;DEPENDS")
  add_executable(${name} ${arg_SOURCES})
  rankd_use(${name} PRIVATE ${arg_DEPENDS})
  if(arg_GRPC)
    set_target_properties(${name} PROPERTIES PROTOBUF_RUNTIME protobuf::libprotobuf)
  else()
    rankd_link_for_quick_start(${name})
  endif()
  # The programs keep the folders of their libraries, wherever they are installed or moved to. The
  # path that CMake would use in the build tree has an empty entry, which means the working folder.
  set_target_properties(${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
                        BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${name})
endfunction()

add_subdirectory(proto)
add_subdirectory(lib)
add_subdirectory(daemon)
add_subdirectory(client)
add_subdirectory(systemd)
add_subdirectory(scripts/packaging)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
