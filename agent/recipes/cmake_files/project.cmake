# Included after the project's first project() call: what every library in an AAR needs.
include_guard(GLOBAL)

# Offered to the project, which need not use them: spare it CMake's warning.
set(_aar_offered ${AAR_ABI} ${ANDROID_PLATFORM} ${ANDROID_SUPPORT_FLEXIBLE_PAGE_SIZES}
  ${AAR_ZIG} ${CMAKE_TOOLCHAIN_FILE})

# Android's installer and the desktop loader know a library by one plain file name.
set(CMAKE_PLATFORM_NO_VERSIONED_SONAME ON)

if(NOT MSVC)
  # Symbols are split off later. Without its folders' names, a build is the same anywhere.
  # One flag at a time, since a lone bracket in a path would join the items of a list.
  foreach(_aar_flag -g
      "-ffile-prefix-map=${AAR_SOURCE_DIR}=." "-ffile-prefix-map=${CMAKE_BINARY_DIR}=build"
      "-fdebug-prefix-map=../source=.")
    string(REPLACE ">" "$<ANGLE-R>" _aar_flag "${_aar_flag}")
    add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${_aar_flag}>")
  endforeach()
endif()

if(ANDROID_ABI)
  set(CMAKE_SKIP_RPATH ON)
  # As link options, not CMAKE_SHARED_LINKER_FLAGS, these reach MODULE libraries too.
  add_link_options(-Wl,-z,max-page-size=16384 -Wl,-z,common-page-size=16384 -Wl,--build-id=sha1)
  add_link_options(${AAR_LINK_OPTIONS})

  # Where the NDK's flags are only the defaults of these variables, a project's own replace them.
  foreach(_aar_flags CMAKE_C_FLAGS CMAKE_CXX_FLAGS CMAKE_ASM_FLAGS)
    string(STRIP "${${_aar_flags}_INIT}" _aar_defaults)
    string(FIND "${${_aar_flags}}" "${_aar_defaults}" _aar_place)
    if(_aar_place EQUAL -1)
      set(${_aar_flags} "${_aar_defaults} ${${_aar_flags}}")
    endif()
  endforeach()

  if(AAR_PREFAB)
    list(APPEND CMAKE_FIND_ROOT_PATH "${AAR_PREFAB}")
    list(APPEND CMAKE_SYSTEM_PREFIX_PATH "${AAR_PREFAB}")
  endif()

  function(_aar_adjust_targets folder)
    get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
      get_target_property(type ${target} TYPE)
      if(type STREQUAL "EXECUTABLE")
        # Most are tests and tools. The recipe asks by name for those that an AAR ships.
        set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
      elseif(type STREQUAL "MODULE_LIBRARY")
        target_link_options(${target} BEFORE PRIVATE "-Wl,-soname,$<TARGET_FILE_NAME:${target}>")
      endif()
    endforeach()
    get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
    foreach(child IN LISTS children)
      _aar_adjust_targets("${child}")
    endforeach()
  endfunction()
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.19)
    cmake_language(DEFER CALL _aar_adjust_targets "${CMAKE_SOURCE_DIR}")
  endif()
else()
  set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
  if(APPLE)
    set(CMAKE_INSTALL_RPATH "@loader_path")
    set(CMAKE_SHARED_MODULE_SUFFIX ".dylib")
    set(CMAKE_SHARED_MODULE_CREATE_C_FLAGS -dynamiclib)  # zig cannot link a bundle
    set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -dynamiclib)
  elseif(WIN32)  # System.mapLibraryName adds no "lib" there
    set(CMAKE_SHARED_LIBRARY_PREFIX "")
    set(CMAKE_SHARED_MODULE_PREFIX "")
  else()
    set(CMAKE_INSTALL_RPATH "$ORIGIN")
  endif()
endif()

if(AAR_JDK_INCLUDE)
  list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}/modules")
  include_directories(SYSTEM "${CMAKE_CURRENT_LIST_DIR}/jni" "${AAR_JDK_INCLUDE}")
endif()
if(AAR_JNI_HEADERS)
  include_directories("${AAR_JNI_HEADERS}")
endif()
