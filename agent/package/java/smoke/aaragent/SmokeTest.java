package aaragent;

import java.io.File;
import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;

/** Arguments: a progress file, the loader class or "", the smoke class or "", the libraries. */
public final class SmokeTest {
  private SmokeTest() {}

  public static void main(String[] args) {
    try {
      run(args[0], args[1], args[2], Arrays.copyOfRange(args, 3, args.length));
    } catch (Throwable error) {
      (error instanceof InvocationTargetException ? error.getCause() : error).printStackTrace();
      System.exit(1);
    }
    System.exit(0); // a library's threads must not keep the JVM alive
  }

  private static void run(String progress, String loader, String smokeClass, String[] libraries)
      throws IOException, ReflectiveOperationException {
    for (String library : libraries) {
      note(progress, "loading " + new File(library).getName());
      if (loader.isEmpty()) {
        System.load(library);
      } else {
        Class.forName(loader).getMethod("load", String.class).invoke(null, library);
      }
    }
    note(progress, "running " + (smokeClass.isEmpty() ? "the exit handlers" : smokeClass));
    if (!smokeClass.isEmpty()) {
      Method main = Class.forName(smokeClass).getMethod("main", String[].class);
      main.setAccessible(true);
      main.invoke(null, (Object) new String[0]);
    }
  }

  /** The step goes into a file, so that it outlives a crash. */
  private static void note(String progress, String step) throws IOException {
    Files.write(Paths.get(progress), step.getBytes(StandardCharsets.UTF_8));
  }
}
