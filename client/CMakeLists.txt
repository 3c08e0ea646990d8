add_subdirectory(rankrun)
