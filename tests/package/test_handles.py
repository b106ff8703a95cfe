"""NativeHandles in a real JVM, with a real file behind a stand-in for Android's asset classes."""

import os
from pathlib import Path

import pytest

from tests.package.jvm import java
from tests.package.samples import compile_java, entries, library, sample
from tests.support.machine import TOOLS, need, sh

STAND_IN = {
    "android/os/ParcelFileDescriptor.java": """package android.os;
public class ParcelFileDescriptor {
  public int fd;
  public int getFd() { return fd; }
}""",
    "android/content/res/AssetFileDescriptor.java": """package android.content.res;
import android.os.ParcelFileDescriptor;
import java.io.*;
public class AssetFileDescriptor implements Closeable {
  public static int open;
  FileInputStream file;
  long offset, length;
  public FileDescriptor getFileDescriptor() {
    try { return file.getFD(); } catch (IOException e) { throw new UncheckedIOException(e); }
  }
  public ParcelFileDescriptor getParcelFileDescriptor() {
    try {
      java.lang.reflect.Field number = FileDescriptor.class.getDeclaredField("fd");
      number.setAccessible(true);
      ParcelFileDescriptor parcel = new ParcelFileDescriptor();
      parcel.fd = number.getInt(getFileDescriptor());
      return parcel;
    } catch (ReflectiveOperationException e) { throw new AssertionError(e); }
  }
  public long getStartOffset() { return offset; }
  public long getLength() { return length; }
  public void close() throws IOException { open--; file.close(); }
}""",
    "android/content/res/AssetManager.java": """package android.content.res;
import java.io.*;
public class AssetManager {
  public String apk;
  public InputStream open(String path) throws IOException {
    if (path.equals("gone")) throw new FileNotFoundException(path);
    return new FileInputStream(apk);
  }
  public AssetFileDescriptor openFd(String path) throws IOException {
    if (path.length() > 1) throw new FileNotFoundException(path);
    AssetFileDescriptor asset = new AssetFileDescriptor();
    asset.file = new FileInputStream(apk);
    asset.offset = path.equals("a") ? 3 : 8;
    asset.length = path.equals("a") ? 5 : 4;
    AssetFileDescriptor.open++;
    return asset;
  }
}""",
}
MODEL = """package com.example.demo;
import android.content.res.*;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Callable;
import static com.example.demo.NativeHandles.*;

public class Model {
  static native long read(int descriptor, long length, long offset);

  static long show(ByteBuffer... buffers) {
    for (ByteBuffer each : buffers) {
      String kind = each.isDirect() && each.isReadOnly() ? "mapped " : "copied ";
      System.out.println(kind + StandardCharsets.UTF_8.decode(each));
    }
    return buffers.length;
  }

  static void attempt(Callable<Object> step) {
    try { System.out.println(step.call()); }
    catch (Throwable error) { System.out.println(error.toString().split("\\n")[0]); }
  }

  public static void main(String[] args) {
    AssetManager assets = new AssetManager();
    assets.apk = args[0];
    attempt(() -> createFromDescriptor(assets, "model", Model::read, "b"));
    attempt(() -> create("model", () -> 7));
    attempt(() -> createFromAssets(assets, "model", Model::show, "a", "b"));
    attempt(() -> show(mapAsset(assets, "a")));
    attempt(() -> create("model", () -> 0));
    attempt(() -> createFromDescriptor(assets, "model", (d, l, o) -> Long.parseLong("x"), "a"));
    attempt(() -> create("absent", () -> 7));
    attempt(() -> createFromAssets(assets, "model", Model::show, "a", "gone"));
    attempt(() -> createFromDescriptor(assets, "model", Model::read, "v1.0/net.onnx"));
    attempt(() -> AssetFileDescriptor.open);
  }
}
"""
READ = """#include <unistd.h>
#include <stdlib.h>
long Java_com_example_demo_Model_read(void *env, void *class, int fd, long length, long offset) {
    char digits[16] = {0};
    return pread(fd, digits, length, offset) == length ? atol(digits) : 0;
}"""


@pytest.mark.heavy
async def test_handles_come_from_nothing_from_assets_and_from_a_descriptor(tmp_path, cache):
    android = await compile_java(sample(tmp_path / "android", STAND_IN, java=(".",)), cache)
    files = {"java/com/example/demo/Model.java": MODEL, "app.apk": "...first1234567"}
    plan = sample(tmp_path / "src", files, java=("java",), loader=True, android_jar=android.jar)
    classes = await compile_java(plan, cache)
    library(tmp_path / "libmodel.so", READ)
    done = java(
        *("--add-opens=java.base/java.io=ALL-UNNAMED", f"-Djava.library.path={tmp_path}"),
        *("-cp", f"{classes.jar}{os.pathsep}{android.jar}"),
        *("com.example.demo.Model", plan.tree / "app.apk"),
    )
    lines = done.stdout.splitlines()
    assert lines[:7] == ["1234", "7", "mapped first", "mapped 1234", "2", "mapped first", "1"]
    null, thrown, absent, gone, compressed, still_open = lines[7:]
    named = "Cannot create a handle of the native library 'model': "
    assert null == f"java.lang.IllegalStateException: {named}it returned a null pointer"
    assert f"{named}java.lang.NumberFormatException" in thrown
    assert "UnsatisfiedLinkError: Cannot load the native library 'absent'" in absent
    assert gone == f"java.io.FileNotFoundException: {named}There is no asset 'gone' in the app."
    assert f"{named}The asset 'v1.0/net.onnx' is compressed" in compressed
    assert 'noCompress += "onnx"' in compressed
    assert still_open == "0"

    assert classes.warnings == ()
    assert "com/example/demo/NativeHandles.java" in entries(classes.sources)
    assert not any(name.startswith("android/") for name in entries(classes.jar))
    desktop = await compile_java(plan, cache, desktop=True)
    assert "com/example/demo/Model.class" in entries(desktop.jar)
    assert not any("Handles" in name for name in entries(desktop.jar) | entries(desktop.sources))


@pytest.mark.heavy
async def test_the_generated_classes_compile_against_the_real_android_jar(tmp_path, cache):
    android_jar = Path(need(str(TOOLS / "android-sdk/platforms/android-23/android.jar")))
    plan = sample(tmp_path / "src", loader=True, android_jar=android_jar)
    classes = await compile_java(plan, cache)
    listing = sh(need("javap"), "-cp", classes.jar, "com.example.demo.NativeHandles")
    assert "MappedByteBuffer mapAsset(android.content.res.AssetManager" in listing
