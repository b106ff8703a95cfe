# ONNX Runtime's project() call includes this file, so that its tree needs no edit.
# hook.py sets the AAR_* variables that these files read.

if(AAR_USER_INCLUDE)
  include("${AAR_USER_INCLUDE}")
endif()

if(CMAKE_VERSION VERSION_LESS 3.19)
  message(WARNING "aar-agent's hook needs CMake 3.19, so this build goes upstream's way.")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/jni.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/build_info.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/op_reduction.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/public_headers.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/settle.cmake")
