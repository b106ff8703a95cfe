"""A small JNI project, built for the host and packaged as a desktop JAR."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from agent.model import AbiResult, host_target
from agent.package.jdk import JVM_FLAGS
from agent.store.cache import Cache
from tests.package.samples import Sample, library, result, sample
from tests.support.machine import need

# The libraries are named against their load order: top needs middle, which needs zero.
TOP = """
#include <stdio.h>
int middle(void);
int JNI_OnLoad(void *vm, void *unused) { puts("onload"); fflush(stdout); return 0x10006; }
int Java_com_example_demo_Demo_origin(void *env, void *class) { return middle() + ORIGIN; }
"""
DEMO = """package com.example.demo;
import java.io.File;
import java.nio.file.Files;
import java.util.*;
import java.util.concurrent.*;

public class Demo {
  static native int origin();

  public static void main(String[] args) throws Exception {
    for (String step : args.length > 0 ? args : new String[] {"load:top", "call"}) {
      String[] words = step.split(":");
      switch (words[0]) {
        case "load": NativeLoader.load(words[1]); break;
        case "call": System.out.println(origin()); break;
        case "provider": System.out.println(NativeLoader.extractProvider(words[1])); break;
        case "api": NativeLoader.checkApiVersion("top", Integer.parseInt(words[1]), 3); break;
        case "set": System.setProperty(words[1], words[2]); break;
        case "files": files(); break;
        case "race": race(); break;
      }
    }
  }

  static void files() throws Exception {
    for (File folder : new File(System.getProperty("java.io.tmpdir")).listFiles()) {
      System.out.println(new TreeSet<>(Files.getPosixFilePermissions(folder.toPath())));
      System.out.println(new TreeSet<>(Arrays.asList(folder.list())));
    }
  }

  static void race() throws Exception {
    CyclicBarrier start = new CyclicBarrier(8);
    ExecutorService pool = Executors.newFixedThreadPool(8);
    Callable<Integer> task = () -> { start.await(); NativeLoader.load("top"); return origin(); };
    List<Future<Integer>> answers = pool.invokeAll(Collections.nCopies(8, task));
    pool.shutdown();
    for (Future<Integer> answer : answers) System.out.println(answer.get());
  }
}
"""


def libraries(folder, origin):
    """`Demo.origin()` answers with `origin`, which tells the copies apart."""
    zero = library(folder / "libzero.so.1", "int zero(void) { return 0; }")
    middle = library(folder / "libmiddle.so", "int zero(); int middle() { return zero(); }", zero)
    top = library(folder / "libtop.so", TOP, middle, f"-DORIGIN={origin}")
    return {path.name: path for path in (top, middle, zero)}


@dataclass
class Project:
    plan: Sample
    cache: Cache
    host: AbiResult
    jar: Path


async def project(folder):
    cache = Cache(folder / "cache")
    files = {"java/com/example/demo/Demo.java": DEMO, "assets/greeting.txt": "hello"}
    fields = {"java": ("java",), "assets": ("assets",), "smoke_class": "com.example.demo.Demo"}
    plan = sample(folder / "src", files, loader=True, **fields)
    built = libraries(folder / "built", 4)
    built["libgpu.so"] = library(folder / "built/libgpu.so", "int gpu;")
    host = result(cache, host_target(), built)
    return Project(plan, cache, host, await desktop_jar(plan, cache, [host]))


async def desktop_jar(plan, cache, results):
    return (await plan.finished(cache, results, desktop=True)).contents.archive


async def smoke_test(plan, cache, results):
    draft = await plan.finished(cache, results, desktop=True)
    for part in draft.plan.parts:
        await part.test(draft.assembly, draft.contents)


def java(*args):
    argv = [need("java"), *JVM_FLAGS, *map(str, args)]
    return subprocess.run(argv, capture_output=True, text=True)
