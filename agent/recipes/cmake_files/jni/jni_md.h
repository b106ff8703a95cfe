/* The machine-dependent half of jni.h for any target; a JDK has only its host's. */
#pragma once

#include <stdint.h>

typedef int8_t jbyte;
typedef int32_t jint;
typedef int64_t jlong;

#ifdef _WIN32
#define JNIEXPORT __declspec(dllexport)
#define JNIIMPORT __declspec(dllimport)
#else
#define JNIEXPORT __attribute__((visibility("default")))
#define JNIIMPORT
#endif
#define JNICALL
