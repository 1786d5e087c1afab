# Downloads the exercise's version of Gradle, and the libraries of its tests.
cat >download.gradle <<'END'
allprojects {
    tasks.register("download") {
        doLast {
            ["compileClasspath", "testCompileClasspath", "testRuntimeClasspath"].each {
                project.configurations[it].resolve()
            }
        }
    }
}
END
sh ./gradlew --no-daemon --quiet --init-script download.gradle download
