"""Has the project's own Gradle build make the whole AAR."""
