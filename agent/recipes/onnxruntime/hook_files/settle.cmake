# Upstream uses the results of some compiler checks before it makes those checks. They come from the
# cache the next time, so the second configure changes compile commands, and the first edit would
# recompile more than it touched. So a new build folder is configured twice before it compiles: the
# build tool runs CMake again when it finds that this glob has gained its file.

if(NOT EXISTS "${CMAKE_BINARY_DIR}/CMakeCache.txt")  # the agent drops it when CMake files change
  file(REMOVE "${CMAKE_BINARY_DIR}/aar_agent_configured")
endif()
file(GLOB _aar_configured CONFIGURE_DEPENDS "${CMAKE_BINARY_DIR}/aar_agent_configured")
file(TOUCH "${CMAKE_BINARY_DIR}/aar_agent_configured")
