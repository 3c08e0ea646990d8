# A folder may depend only on those above it.
add_subdirectory(base)
add_subdirectory(sets)
add_subdirectory(os)
add_subdirectory(loop)
add_subdirectory(job)
add_subdirectory(command)
add_subdirectory(config)
