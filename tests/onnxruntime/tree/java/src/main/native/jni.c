#include "ai_onnxruntime_OnnxRuntime.h"
#include "onnxruntime_c_api.h"

int Java_ai_onnxruntime_OnnxRuntime_initialiseAPIBase(void *env, void *type, int version) {
  return version <= OrtGetApiBase() ? OrtGetApiBase() : 0;
}
