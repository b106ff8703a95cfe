#include "onnxruntime_c_api.h"
#include "onnxruntime_config.h"

const char *GetBuildInfoString(void);
const char *(*const OrtBuildInfo)(void) = GetBuildInfoString;
const char OrtOperators[] = OPERATORS;

int OrtGetApiBase(void) { return ORT_API_VERSION; }
