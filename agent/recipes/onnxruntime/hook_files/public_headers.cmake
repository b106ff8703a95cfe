# Upstream copies the AAR's headers only after linking the core library, and never removes one.
# A commit that changes just a header which the core does not include would ship the old copy.

function(_aar_refresh_public_headers)
  if(NOT ANDROID_HEADERS_DIR)
    return()
  endif()
  set(record "${CMAKE_BINARY_DIR}/aar_agent_copied_headers")  # it outlasts CMake's cache
  if(EXISTS "${record}")
    file(READ "${record}" copies)
    file(REMOVE "${record}" ${copies})
  endif()
  set(copies "")
  foreach(header IN LISTS ONNXRUNTIME_PUBLIC_HEADERS)
    get_filename_component(name "${header}" NAME)
    if(EXISTS "${header}")
      configure_file("${header}" "${ANDROID_HEADERS_DIR}/${name}" COPYONLY)
      list(APPEND copies "${ANDROID_HEADERS_DIR}/${name}")
    endif()
  endforeach()
  file(WRITE "${record}" "${copies}")
endfunction()

cmake_language(DEFER CALL _aar_refresh_public_headers)
