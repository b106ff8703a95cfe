#include "words.h"

static int in_word(unsigned char c) {
  unsigned char lower = c | 0x20;
  return c >= 0x80 || (c >= '0' && c <= '9') || (lower >= 'a' && lower <= 'z');
}

static uint32_t mix(uint32_t hash, unsigned char c) { return (hash ^ c) * 16777619u; }

words_summary words_summarise(const char *text) {
  words_summary summary = {0, 2166136261u};
  for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
    if (!in_word(*c)) continue;
    summary.fingerprint = mix(summary.fingerprint, *c < 0x80 ? *c | 0x20 : *c);
    if (!in_word(c[1])) {
      summary.fingerprint = mix(summary.fingerprint, ' ');
      summary.count++;
    }
  }
  return summary;
}
