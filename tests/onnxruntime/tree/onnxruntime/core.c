#include "onnxruntime_c_api.h"

const char OrtOperators[] = OPERATORS;

int OrtGetApiBase(void) { return ORT_API_VERSION; }
