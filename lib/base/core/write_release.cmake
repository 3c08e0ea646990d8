# Writes the header OUTPUT, with the VERSION and the commit that is checked out in SOURCE. Every build
# runs this, and the file is touched only when its text changes.
set(commit "")
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git -C ${SOURCE} describe --always --dirty --abbrev=7 --exclude=*
                  OUTPUT_VARIABLE name OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(name)
    set(commit " (${name})")
  endif()
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
#define RANKD_VERSION "${VERSION}"
#define RANKD_COMMIT "${commit}"
]])
