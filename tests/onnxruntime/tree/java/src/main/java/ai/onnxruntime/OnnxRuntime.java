package ai.onnxruntime;

import ai.onnxruntime.platform.Fp16Conversions;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;

/** Loads its libraries from the same places as the real class. */
public final class OnnxRuntime {
  public static void main(String[] args) throws IOException {
    if (System.getProperty("java.vendor").contains("Android")) {
      System.loadLibrary("onnxruntime4j_jni");
    } else {
      Path folder = Files.createTempDirectory("onnxruntime");
      folder.toFile().deleteOnExit();
      extractAndLoad(folder.resolve("libonnxruntime.so"));
      extractAndLoad(folder.resolve("libonnxruntime4j_jni.so"));
    }
    System.out.println(Fp16Conversions.platform() + " " + initialiseAPIBase(23));
  }

  private static void extractAndLoad(Path file) throws IOException {
    String arch = System.getProperty("os.arch").replace("amd64", "x64");
    String resource = "/ai/onnxruntime/native/linux-" + arch + "/" + file.getFileName();
    try (InputStream library = OnnxRuntime.class.getResourceAsStream(resource)) {
      Files.copy(library, file);
    }
    file.toFile().deleteOnExit();
    System.load(file.toString());
  }

  private static native int initialiseAPIBase(int version);
}
