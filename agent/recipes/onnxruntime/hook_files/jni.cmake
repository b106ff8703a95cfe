# Builds the JNI library against the headers in AAR_JNI_HEADERS, without Gradle, and links both
# libraries as Android needs them.

# Upstream sets GRADLE_EXECUTABLE as a plain variable, which -D cannot override.
function(_aar_replace_gradle variable access)
  if(access STREQUAL "MODIFIED_ACCESS")
    set(${variable} "${CMAKE_COMMAND}" -E true PARENT_SCOPE)
  endif()
endfunction()

function(_aar_finish_jni)
  if(NOT TARGET onnxruntime4j_jni)
    return()
  endif()
  if(AAR_JNI_HEADERS)
    target_include_directories(onnxruntime4j_jni BEFORE PRIVATE "${AAR_JNI_HEADERS}")
    # With unit tests on, upstream copies Gradle's AAR into a test app after linking.
    if(ANDROID_TEST_PACKAGE_LIB_DIR)
      file(WRITE "${ANDROID_PACKAGE_OUTPUT_DIR}/outputs/aar/onnxruntime-debug.aar" "")
    endif()
  endif()
  if(ANDROID_ABI)
    # The JNI library is a MODULE: it gets no SONAME, and in older trees no 16 KB pages.
    target_link_options(onnxruntime4j_jni PRIVATE -Wl,-soname,libonnxruntime4j_jni.so)
    foreach(library onnxruntime onnxruntime4j_jni)
      target_link_options(${library} PRIVATE -Wl,-z,max-page-size=16384,-z,common-page-size=16384)
    endforeach()
  endif()
endfunction()

if(AAR_JNI_HEADERS)
  variable_watch(GRADLE_EXECUTABLE _aar_replace_gradle)
endif()
if(AAR_JDK_INCLUDE)
  # CMake's own FindJNI asks for AWT, which a headless JDK lacks, and cannot cross-compile.
  list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}/../../cmake_files/modules")
endif()
cmake_language(DEFER CALL _aar_finish_jni)
