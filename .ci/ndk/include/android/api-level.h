#pragma once
#include <sys/cdefs.h>

/* Clang defines __ANDROID_API__ from the target's name. */
#define __ANDROID_API_FUTURE__ 10000

__BEGIN_DECLS
int android_get_application_target_sdk_version(void);
#if __ANDROID_API__ >= 29
int android_get_device_api_level(void);
#else
static __inline__ int android_get_device_api_level(void) { return __ANDROID_API__; }
#endif
__END_DECLS
