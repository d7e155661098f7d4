import re
import subprocess
import tempfile
from functools import cache
from hashlib import sha1
from pathlib import Path

from ._archives import zip_of
from ._project import Project

# Maven downloads its own plugins. Debian packages them, in the layout of a repository.
_DEBIAN = Path("/usr/share/maven-repo")
_PLUGINS = ("maven-resources-plugin", "maven-compiler-plugin", "maven-surefire-plugin")
_DEPENDENCY = "com/example/tinydep/1.0.0/tinydep-1.0.0"
_SOURCE = """\
package app;

public class App {
    public static int answer() { return tinydep.Dep.answer(); }
}
"""
_TEST = """\
package app;

public class AppTest {
    @org.junit.Test
    public void answer() {
        org.junit.Assert.assertEquals(42, App.answer());
        System.out.println("the dependency answered " + App.answer());
    }
}
"""


class _JavaProject(Project):
    def environment(self, home):
        # Java takes the home from the password database, whatever HOME says.
        return {**super().environment(home), "MAVEN_OPTS": f"-Duser.home={home}"}


def java_project(server):
    settings = f"""\
<settings>
  <mirrors>
    <mirror><id>mirror</id><mirrorOf>*</mirrorOf><url>{server.url}/maven</url></mirror>
  </mirrors>
</settings>
"""
    files = {
        f"{_DEPENDENCY}.jar": _jar(),
        f"{_DEPENDENCY}.pom": _pom("tinydep").encode(),
    }
    server.publish_folder("/maven/", lambda path: _read(path, files))
    return _JavaProject(
        files={
            "pom.xml": _pom("app", _build()),
            "src/main/java/app/App.java": _SOURCE,
            "src/test/java/app/AppTest.java": _TEST,
            ".gitignore": "target\n",
        },
        home_files={".m2/settings.xml": settings},
        commands=["mvn --batch-mode --no-transfer-progress test"],
        download=f"/maven/{_DEPENDENCY}.jar",
        programs=["mvn", "javac"],
    )


def _read(path, files):
    if path.endswith(".sha1"):
        content = _read(path.removesuffix(".sha1"), files)
        return content and sha1(content).hexdigest().encode()
    if ".." not in path.split("/") and (file := _DEBIAN / path.lstrip("/")).is_file():
        return file.read_bytes()
    return files.get(path)


def _pom(name, rest=""):
    names = _names("com.example", name, "1.0.0")
    return f"<project>\n<modelVersion>4.0.0</modelVersion>\n{names}\n{rest}</project>\n"


def _build():
    group = "org.apache.maven.plugins"
    plugins = [f"<plugin>{_names(group, name, _newest(group, name))}</plugin>" for name in _PLUGINS]
    junit = _names("junit", "junit", _newest("junit", "junit"))
    return f"""\
<properties>
  <maven.compiler.source>11</maven.compiler.source>
  <maven.compiler.target>11</maven.compiler.target>
  <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
</properties>
<dependencies>
  <dependency>{_names("com.example", "tinydep", "1.0.0")}</dependency>
  <dependency>{junit}<scope>test</scope></dependency>
</dependencies>
<build><plugins>{"".join(plugins)}</plugins></build>
"""


def _names(group, name, version):
    return f"<groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>"


def _newest(group, name):
    folder = _DEBIAN / group.replace(".", "/") / name
    versions = [jar.parent.name for jar in folder.glob("*/*.jar")]
    if not (numbered := [each for each in versions if re.fullmatch(r"[\d.]+", each)]):
        raise FileNotFoundError(f"This needs {name} in {folder}. `python3 tools/test` installs it.")
    return max(numbered, key=lambda version: [int(part) for part in version.split(".")])


@cache
def _jar():
    source = "package tinydep; public class Dep { public static int answer() { return 42; } }"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "Dep.java").write_text(source)
        subprocess.run(["javac", "--release", "11", "Dep.java"], cwd=folder, check=True)
        return zip_of({"tinydep/Dep.class": Path(folder, "Dep.class").read_bytes()})
