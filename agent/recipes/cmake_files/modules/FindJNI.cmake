# Without an NDK, CMake's own module finds nothing for another machine, or this machine's JVM.
# A JNI library needs only the headers.
set(JNI_FOUND TRUE)
set(JAVA_INCLUDE_PATH "${AAR_JDK_INCLUDE}")
get_filename_component(JAVA_INCLUDE_PATH2 "${CMAKE_CURRENT_LIST_DIR}/../jni" ABSOLUTE)
set(JNI_INCLUDE_DIRS "${JAVA_INCLUDE_PATH2}" "${JAVA_INCLUDE_PATH}")
set(JNI_LIBRARIES "")
if(NOT TARGET JNI::JNI)
  add_library(JNI::JNI INTERFACE IMPORTED)
endif()
