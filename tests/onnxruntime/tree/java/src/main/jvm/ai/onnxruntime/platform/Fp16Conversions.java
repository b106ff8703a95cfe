package ai.onnxruntime.platform;

/** Each platform's root defines this class. */
public final class Fp16Conversions {
  public static String platform() {
    return "jvm";
  }
}
