#include <jni.h>

#include "words.h"

/* The count in the high half, and the fingerprint in the low. */
JNIEXPORT jlong JNICALL Java_com_example_demo_Demo_summarise(JNIEnv *env, jclass type,
                                                             jstring text) {
  const char *bytes = (*env)->GetStringUTFChars(env, text, 0);
  if (!bytes) return 0; /* an OutOfMemoryError is pending */
  words_summary summary = words_summarise(bytes);
  (*env)->ReleaseStringUTFChars(env, text, bytes);
  return (jlong)summary.count << 32 | summary.fingerprint;
}
