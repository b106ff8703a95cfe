# Upstream writes the commit's id into ORT_BUILD_INFO in onnxruntime_config.h, which most of the
# tree includes, so that each commit recompiles it all. Here the header never holds the id. The
# one function that returns the string gets it from a small C file, which names the commit if
# AAR_NAME_COMMIT is on.

function(_aar_take_out_commit variable access value)
  if(access STREQUAL "MODIFIED_ACCESS" AND value MATCHES "git-branch=.*git-commit-id=[^,]*, ")
    string(REPLACE "${CMAKE_MATCH_0}" "" shortened "${value}")
    set_property(GLOBAL PROPERTY AAR_INFO_WITH_COMMIT "${value}")
    set_property(GLOBAL PROPERTY AAR_INFO_WITHOUT_COMMIT "${shortened}")
    set(${variable} "${shortened}" PARENT_SCOPE)
  endif()
endfunction()

function(_aar_link_build_info)
  get_property(with GLOBAL PROPERTY AAR_INFO_WITH_COMMIT)
  get_property(without GLOBAL PROPERTY AAR_INFO_WITHOUT_COMMIT)
  set(info "${ORT_BUILD_INFO}")
  if(AAR_NAME_COMMIT)
    string(REPLACE "${without}" "${with}" info "${info}")
  endif()
  set(stem "${CMAKE_BINARY_DIR}/aar_agent_build_info")
  file(CONFIGURE OUTPUT "${stem}.c" @ONLY CONTENT [[
extern const char aar_agent_build_info[];
const char aar_agent_build_info[] = "@info@";
]])
  file(CONFIGURE OUTPUT "${stem}.h" @ONLY CONTENT [[
#include "onnxruntime_config.h"
#undef ORT_BUILD_INFO
#define ORT_BUILD_INFO aar_agent_build_info
extern "C" const char aar_agent_build_info[];
]])
  target_sources(onnxruntime_session PRIVATE "${stem}.c")
  set_property(SOURCE "${_aar_c_api}" APPEND PROPERTY COMPILE_OPTIONS -include "${stem}.h")
endfunction()

# Whether the C API only returns the macro, and the header can be included twice.
function(_aar_can_link_build_info result)
  set(${result} FALSE PARENT_SCOPE)
  if(EXISTS "${_aar_c_api}" AND EXISTS "${CMAKE_SOURCE_DIR}/onnxruntime_config.h.in")
    file(READ "${_aar_c_api}" source)
    file(READ "${CMAKE_SOURCE_DIR}/onnxruntime_config.h.in" header)
    string(REPLACE "return ORT_BUILD_INFO;" "" others "${source}")
    if(source MATCHES "ORT_BUILD_INFO" AND NOT others MATCHES "ORT_BUILD_INFO"
        AND header MATCHES "#pragma once")
      set(${result} TRUE PARENT_SCOPE)
    endif()
  endif()
endfunction()

get_filename_component(_aar_c_api
  "${CMAKE_SOURCE_DIR}/../onnxruntime/core/session/onnxruntime_c_api.cc" ABSOLUTE)
_aar_can_link_build_info(_aar_linkable)
if(_aar_linkable)
  cmake_language(DEFER CALL _aar_link_build_info)
endif()
# In any other tree, a build that names its commit has to do so in the header.
if(_aar_linkable OR NOT AAR_NAME_COMMIT)
  variable_watch(ORT_BUILD_INFO _aar_take_out_commit)
endif()
