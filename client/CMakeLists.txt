add_subdirectory(library)
add_subdirectory(rankrun)
add_subdirectory(rankctl)
