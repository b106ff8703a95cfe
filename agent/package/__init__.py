"""Turns sources and built libraries into the files of a publication, with no Gradle."""
