/* Makes musl's headers import what bionic exports. Only the names need to be right. */
#pragma once

#define __BIONIC__ 1

/* Bionic declares POSIX and BSD functions whatever the language standard. */
#ifndef _BSD_SOURCE
#define _BSD_SOURCE 1
#endif

#ifdef __cplusplus
#define __BEGIN_DECLS extern "C" {
#define __END_DECLS }
#else
#define __BEGIN_DECLS
#define __END_DECLS
#endif

#include <android/api-level.h>

#pragma redefine_extname __assert_fail __assert2
#pragma redefine_extname __errno_location __errno
#pragma redefine_extname __h_errno_location __get_h_errno

/* Below the levels that export these, bionic's headers supply them. */
#if __ANDROID_API__ < 23
#pragma redefine_extname stdin __sF
#pragma redefine_extname stdout __sF
#pragma redefine_extname stderr __sF
#endif
#if __ANDROID_API__ < 26
#pragma redefine_extname strtod_l strtod
#pragma redefine_extname strtof_l strtof
#endif
