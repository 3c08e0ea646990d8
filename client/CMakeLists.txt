add_subdirectory(rankrun)
add_subdirectory(rankctl)
