import java.io.DataInputStream;
import java.io.EOFException;
import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.OutputStream;
import java.io.PrintStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.spi.ToolProvider;

/**
 * Runs javac and kotlinc again and again in one JVM. Each compile is a whole one, by a new instance
 * of the compiler: only the compilers' own code stays loaded.
 *
 * <p>The arguments name a pipe for requests and one for replies. A request is a length, and then
 * fields that NUL separates: the file for the messages, the compiler's argument, and for kotlinc
 * its jar and the hash of that. The reply is the exit code, as one byte. Anything unforeseen ends
 * the JVM.
 */
public final class ResidentCompilers {
  private static final Map<String, ClassLoader> KOTLINS = new HashMap<>();

  public static void main(String[] pipes) {
    try (DataInputStream requests = new DataInputStream(new FileInputStream(pipes[0]));
        OutputStream replies = new FileOutputStream(pipes[1])) {
      while (true) {
        byte[] request = requests.readNBytes(requests.readInt());
        replies.write(compile(new String(request, StandardCharsets.UTF_8).split("\0")));
      }
    } catch (EOFException end) {
      Runtime.getRuntime().halt(0);
    } catch (Throwable failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  private static int compile(String[] fields) throws Exception {
    try (PrintStream messages = new PrintStream(fields[0], StandardCharsets.UTF_8)) {
      if (fields.length == 2) {
        return ToolProvider.findFirst("javac").orElseThrow().run(messages, messages, fields[1]);
      }
      return kotlinc(fields[2], fields[3], messages, fields[1]);
    }
  }

  private static int kotlinc(String jar, String hash, PrintStream messages, String... arguments)
      throws Exception {
    if (!KOTLINS.containsKey(jar + hash)) {
      URL[] classPath = {new File(jar).toURI().toURL()};
      KOTLINS.put(jar + hash, new URLClassLoader(classPath, ClassLoader.getSystemClassLoader()));
    }
    ClassLoader loader = KOTLINS.get(jar + hash);
    Thread thread = Thread.currentThread();
    ClassLoader before = thread.getContextClassLoader();
    thread.setContextClassLoader(loader);
    try {
      Class<?> compiler = loader.loadClass("org.jetbrains.kotlin.cli.jvm.K2JVMCompiler");
      Object exit =
          compiler
              .getMethod("exec", PrintStream.class, String[].class)
              .invoke(compiler.getConstructor().newInstance(), messages, arguments);
      return (int) exit.getClass().getMethod("getCode").invoke(exit);
    } finally {
      thread.setContextClassLoader(before);
    }
  }
}
