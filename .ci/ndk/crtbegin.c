/* What the NDK's start files add to every library and program, as far as a linker can tell. */
#include <android/api-level.h>

#pragma GCC visibility push(default)
int __cxa_atexit(void (*)(void *), void *, void *);
int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *);
void __cxa_finalize(void *);
void __libc_init(void *, void *, int (*)(), void *);
int main();
#pragma GCC visibility pop

#pragma GCC visibility push(hidden)
void *__dso_handle = &__dso_handle;

int atexit(void (*handler)(void)) {
  return __cxa_atexit((void (*)(void *))handler, 0, &__dso_handle);
}

#if __ANDROID_API__ >= 23
int pthread_atfork(void (*before)(void), void (*parent)(void), void (*child)(void)) {
  return __register_atfork(before, parent, child, &__dso_handle);
}
#endif
#pragma GCC visibility pop

#ifdef PROGRAM
void _start(void) { __libc_init(0, 0, main, 0); }
#else
__attribute__((destructor)) static void unload(void) { __cxa_finalize(&__dso_handle); }
#endif

__attribute__((used, section(".note.android.ident"), aligned(4))) static const struct {
  int name_size, data_size, type;
  char name[8];
  int api;
  char release[64], build[64];
} ident = {8, 132, 1, "Android", __ANDROID_API__, "r27", "0"};
