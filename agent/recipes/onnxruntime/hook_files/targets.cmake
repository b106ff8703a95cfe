# Leaves in the default build only the targets that match AAR_TARGETS, and what they depend on.
# Naming them with --target would not do: older trees take only one, and fail on an absent one.

function(_aar_exclude_other_targets folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    if(NOT target MATCHES "^(${AAR_TARGETS})$")
      set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
  endforeach()
  get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    _aar_exclude_other_targets("${child}")
  endforeach()
endfunction()

if(AAR_TARGETS)
  cmake_language(DEFER CALL _aar_exclude_other_targets "${CMAKE_SOURCE_DIR}")
endif()
