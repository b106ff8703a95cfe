# build.py deletes and writes the operator reduction's files just before each configure. Where one
# came out as it was, the earlier file takes its place again. A hard link keeps the exact time.

function(_aar_keep_op_reduction_times)
  set(generated "${CMAKE_BINARY_DIR}/op_reduction.generated")
  set(kept "${CMAKE_BINARY_DIR}/op_reduction.kept")
  file(GLOB_RECURSE names RELATIVE "${generated}" "${generated}/*")
  foreach(name IN LISTS names)
    file(SHA256 "${generated}/${name}" now)
    set(before "")
    if(EXISTS "${kept}/${name}")
      file(SHA256 "${kept}/${name}" before)
    endif()
    if(now STREQUAL before)
      file(CREATE_LINK "${kept}/${name}" "${generated}/${name}" COPY_ON_ERROR)
    else()
      get_filename_component(folder "${kept}/${name}" DIRECTORY)
      file(MAKE_DIRECTORY "${folder}")
      file(CREATE_LINK "${generated}/${name}" "${kept}/${name}" COPY_ON_ERROR)
    endif()
  endforeach()
endfunction()

_aar_keep_op_reduction_times()
