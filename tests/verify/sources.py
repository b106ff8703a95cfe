"""Java that loads libraries in the ways that published AARs do."""

_BODIES = {
    "Direct": 'static { System.loadLibrary("x"); }',
    "Ordered": 'static { System.loadLibrary("dep"); System.loadLibrary("x"); }',
    "Natives": "static native int compute(int a);",
    "Odd_Names": """
        native void over(int[] a, String b); native void over(); native void naïve_$();
        static class Inner { native long get(); }""",
    "Callback": "void done() {}",
    "Portable": """
        static final String CORE = "core", JNI = "x", GPU = "gpu";
        static boolean ready;
        static boolean android() {
          return System.getProperty("java.vendor", "").equals("The Android Project");
        }
        static synchronized void start() {
          if (ready) return;
          try {
            provider(GPU);
            if (!android()) { open(CORE); desktop(); }
            open(JNI);
            initialiseAPIBase(23);
          } finally { ready = true; }
        }
        static void provider(String name) { if (android()) return; System.loadLibrary(name); }
        static void desktop() { graphics(); }
        static void graphics() { System.loadLibrary("awt"); }
        static void open(String name) { System.loadLibrary(name); }
        static long initialiseAPIBase(int version) { return version; }""",
    "Helper": """
        static long create(long wide, Object options, String name) { return next(name, 2.0); }
        static long next(String name, double wide) {
          try { System.loadLibrary(name); }
          catch (UnsatisfiedLinkError e) { throw new UnsatisfiedLinkError("no " + name); }
          return 0;
        }""",
    "Task": """
        private static final String NAME = "task_jni";
        Object make(String model) { return Helper.create(1L, model, NAME); }""",
    "Computed": """
        static String mutable = "guess";
        static void go(int n) { System.loadLibrary("v" + n); System.loadLibrary(mutable); }""",
    "Caught": """
        static { try { Helper.next("extra", 0); } catch (UnsatisfiedLinkError e) { } }""",
    "Choice": 'static void go(boolean b) { System.loadLibrary(b ? "one" : "two"); }',
    "PerDevice": """
        static { if (android.os.Build.CPU_ABI.equals("x86")) System.loadLibrary("x"); }""",
    "Busy": """
        static final String NAME = name();
        static String name() { return "BUSY".toLowerCase(); }
        long field;
        void go(int n, long[] all) {
          String kept = NAME;
          for (int i = 0; i < n; i += 300) {
            switch (i) { case 1: case 2: case 3: all[i] = field++ << 2; break; default: n--; }
            switch (n) { case -9: case 70000: field = (long) (all[0]++ * 1.5 / 2f % 3); }
            synchronized (this) { Runnable r = () -> {}; Object o = new int[2][n]; }
          }
          Runtime.getRuntime().loadLibrary(kept);
        }""",
    "Recursive": """
        static void a(String s) { b(s); }
        static void b(String s) { a(s); System.loadLibrary(s); }
        static { a("deep"); }""",
    "Opener": 'Object go(android.content.res.AssetManager m) { return m.openFd("m.onnx"); }',
    "TooNew": 'static { new java.io.File("f").toPath(); System.loadLibrary("x"); }',
    "Reversed": 'static { System.loadLibrary("x"); System.loadLibrary("dep"); }',
    "DepAlone": 'static { System.loadLibrary("dep"); }',
    "ByHelpers": """
        static void first() { System.loadLibrary("x"); }
        static void second() { System.loadLibrary("dep"); }
        static { second(); first(); }""",
    "AfterDirect": 'static { new Direct(); System.loadLibrary("dep"); }',
    "FromOreo": 'static { if (android.os.Build.VERSION.SDK_INT >= 26) System.loadLibrary("x"); }',
    "Vouched": """
        @android.annotation.SuppressLint("NewApi") static void go() { System.loadLibrary("x"); }""",
    "Ancient": 'static { if (android.os.Build.VERSION.SDK_INT < 18) System.loadLibrary("old"); }',
    "ByClass": """
        static boolean android() {
          try { Class.forName("android.os.Build"); return true; }
          catch (ClassNotFoundException e) { return false; }
        }
        static { if (android()) System.loadLibrary("x"); else System.loadLibrary("desktop"); }""",
    "Platform": 'static { System.loadLibrary("log"); }',
}
SOURCES = {f"t/{name}": f"package t; class {name} {{ {body} }}" for name, body in _BODIES.items()}
SOURCES |= {
    "android/os/Build": """package android.os; public class Build { public static String CPU_ABI;
        public static class VERSION { public static int SDK_INT; } }""",
    "android/annotation/SuppressLint": """package android.annotation;
        public @interface SuppressLint { String value(); }""",
    "android/content/res/AssetManager": """package android.content.res;
        public interface AssetManager { Object openFd(String name); }""",
}
