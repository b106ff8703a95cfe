#include "ai_onnxruntime_OnnxRuntime.h"
#include "onnxruntime_c_api.h"

jint Java_ai_onnxruntime_OnnxRuntime_initialiseAPIBase(JNIEnv *env, jclass type, jint version) {
  return version <= OrtGetApiBase() ? OrtGetApiBase() : 0;
}
