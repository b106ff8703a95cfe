#include "onnxruntime_config.h"

extern "C" const char *GetBuildInfoString() { return ORT_BUILD_INFO; }
