# Cross-compiles with the zig at AAR_ZIG for AAR_ZIG_TARGET.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES AAR_ZIG AAR_ZIG_TARGET)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR "${AAR_ZIG_TARGET}")
if(AAR_ZIG_TARGET MATCHES "macos")
  set(CMAKE_SYSTEM_NAME Darwin)
  set(CMAKE_INSTALL_NAME_TOOL true CACHE FILEPATH "")  # CMake insists on one, and never needs it
elseif(AAR_ZIG_TARGET MATCHES "windows")
  set(CMAKE_SYSTEM_NAME Windows)
else()
  set(CMAKE_SYSTEM_NAME Linux)  # "Android" would make CMake look for an NDK
endif()

foreach(_language C CXX ASM)
  set(CMAKE_${_language}_ARCHIVE_CREATE "\"${AAR_ZIG}\" ar qcs <TARGET> <OBJECTS>")
  set(CMAKE_${_language}_ARCHIVE_APPEND "\"${AAR_ZIG}\" ar qs <TARGET> <OBJECTS>")
  set(CMAKE_${_language}_ARCHIVE_FINISH "")
endforeach()

# These are no CMAKE_C_FLAGS_INIT, which a project's own -DCMAKE_C_FLAGS would replace.
set(_flags -target ${AAR_ZIG_TARGET})
set(_cxx_flags "")
if(AAR_ZIG_TARGET MATCHES "android")
  # zig has no bionic: no libc to include or link. -z defs turns a use of it into a link error.
  list(APPEND _flags -ffreestanding -fno-sanitize=undefined -fno-stack-protector)
  set(_cxx_flags -nostdinc++ -fno-exceptions -fno-rtti)
  set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}/freestanding")
  set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}/freestanding")
  set(AAR_LINK_OPTIONS -nostdlib -Wl,-z,defs)
  if(AAR_ZIG_TARGET MATCHES "^(arm|x86)-")
    list(APPEND AAR_LINK_OPTIONS -rtlib=compiler-rt)  # for division
  endif()
endif()
set(CMAKE_C_COMPILER "${AAR_ZIG}" cc ${_flags})
set(CMAKE_ASM_COMPILER "${AAR_ZIG}" cc -target ${AAR_ZIG_TARGET})
set(CMAKE_CXX_COMPILER "${AAR_ZIG}" c++ ${_flags} ${_cxx_flags})
