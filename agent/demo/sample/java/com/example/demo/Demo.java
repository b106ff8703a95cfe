package com.example.demo;

import java.util.Objects;

/** Word statistics, computed by a native library. */
public final class Demo {
  static {
    NativeLoader.load("demo_jni");
  }

  private Demo() {}

  /** Returns the number of words in the text. */
  public static int countWords(String text) {
    return (int) (summarise(Objects.requireNonNull(text)) >>> 32);
  }

  /** Returns a hash of the text that ignores case, spacing and punctuation. */
  public static int fingerprint(String text) {
    return (int) summarise(Objects.requireNonNull(text));
  }

  private static native long summarise(String text);

  /** Prints the statistics of the arguments, or of a sample sentence. */
  public static void main(String[] args) {
    String text = args.length > 0 ? String.join(" ", args) : "A commit goes in, an AAR comes out.";
    System.out.printf(
        "\"%s\" has %d words and the fingerprint %08x%n", text, countWords(text), fingerprint(text));
  }
}
