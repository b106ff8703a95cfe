set(GRADLE_EXECUTABLE ${ROOT}/java/gradlew)
if(NOT ANDROID_ABI)
  find_package(JNI REQUIRED)
endif()

add_custom_target(onnxruntime4j
  COMMAND ${GRADLE_EXECUTABLE} clean jar WORKING_DIRECTORY ${ROOT}/java)
add_library(onnxruntime4j_jni MODULE ${ROOT}/java/src/main/native/jni.c)
add_dependencies(onnxruntime4j_jni onnxruntime4j)
target_include_directories(onnxruntime4j_jni PRIVATE ${ROOT}/java/build/headers ${JNI_INCLUDE_DIRS})
target_link_libraries(onnxruntime4j_jni onnxruntime)
set_target_properties(onnxruntime4j_jni PROPERTIES SKIP_BUILD_RPATH ON)

if(ANDROID_ABI)
  set(ANDROID_PACKAGE_OUTPUT_DIR ${CMAKE_BINARY_DIR}/java/build/android)
  add_custom_command(TARGET onnxruntime4j_jni POST_BUILD
    COMMAND ${GRADLE_EXECUTABLE} -DbuildDir=${ANDROID_PACKAGE_OUTPUT_DIR} assembleDebug
    WORKING_DIRECTORY ${ROOT}/java)
  if(onnxruntime_BUILD_UNIT_TESTS)
    set(ANDROID_TEST_PACKAGE_LIB_DIR ${CMAKE_BINARY_DIR}/java)
    add_custom_command(TARGET onnxruntime4j_jni POST_BUILD
      COMMAND cp ${ANDROID_PACKAGE_OUTPUT_DIR}/outputs/aar/onnxruntime-debug.aar
        ${ANDROID_TEST_PACKAGE_LIB_DIR})
  endif()
endif()
