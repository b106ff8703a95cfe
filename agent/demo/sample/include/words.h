#pragma once

#include <stdint.h>

typedef struct {
  uint32_t count;
  uint32_t fingerprint; /* FNV-1a over the words, in lower case */
} words_summary;

/* A word is a run of ASCII letters and digits, or of bytes beyond ASCII. */
words_summary words_summarise(const char *text);
