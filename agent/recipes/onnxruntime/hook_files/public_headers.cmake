# Upstream copies the AAR's headers only after linking the core library, and never removes one.
# A commit that changes just a header which the core does not include would ship the old copy.

function(_aar_refresh_public_headers)
  if(NOT ANDROID_HEADERS_DIR)
    return()
  endif()
  if(AAR_COPIED_HEADERS)
    file(REMOVE ${AAR_COPIED_HEADERS})
  endif()
  set(copies "")
  foreach(header IN LISTS ONNXRUNTIME_PUBLIC_HEADERS)
    get_filename_component(name "${header}" NAME)
    if(EXISTS "${header}")
      configure_file("${header}" "${ANDROID_HEADERS_DIR}/${name}" COPYONLY)
      list(APPEND copies "${ANDROID_HEADERS_DIR}/${name}")
    endif()
  endforeach()
  set(AAR_COPIED_HEADERS "${copies}" CACHE INTERNAL "")
endfunction()

cmake_language(DEFER CALL _aar_refresh_public_headers)
