/* On Android, libc++ expects these from the C library, and musl lacks them. */
#pragma once
#include <locale.h>

__BEGIN_DECLS
long long strtoll_l(const char *, char **, int, locale_t);
unsigned long long strtoull_l(const char *, char **, int, locale_t);
__END_DECLS
