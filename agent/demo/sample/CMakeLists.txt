cmake_minimum_required(VERSION 3.22)
project(demo C)

add_library(words SHARED src/words.c)
target_include_directories(words PUBLIC include)

add_library(demo_jni SHARED src/demo_jni.c)
target_link_libraries(demo_jni PRIVATE words)
