"""Offers the prefab packages of a project's dependencies to CMake and to ndk-build."""
