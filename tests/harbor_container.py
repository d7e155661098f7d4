"""A stand-in for a task's container, on bubblewrap. Harbor imports it, in its own environment.

It has this machine's programs but no Python, and this machine's network, where the scripted
model listens. As with Docker, a command goes on when its caller is cancelled.
"""

import asyncio
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities


class Container(BaseEnvironment):
    @staticmethod
    def type():
        return "bubblewrap"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        self.root = Path(os.environ["CONTAINERS"], self.session_id)
        for name in ("app", "tmp", "root", "logs/agent", "logs/verifier", "logs/artifacts"):
            (self.root / name).mkdir(parents=True)
        argv = ["bwrap", "--unshare-user", "--unshare-pid", "--bind", self.root, "/"]
        for name in filter(os.path.exists, ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64")):
            is_link = os.path.islink(name)
            argv += ["--symlink", os.readlink(name), name] if is_link else ["--ro-bind", name, name]
        for python in {path.resolve() for path in Path("/usr/bin").glob("python*")}:
            argv += ["--ro-bind", "/dev/null", python]
        argv += ["--proc", "/proc", "--dev", "/dev", "--die-with-parent", "--json-status-fd", "2"]
        argv += ["sh", "-c", "echo; exec sleep infinity"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.bwrap = subprocess.Popen(argv, env={"PATH": "/usr/bin:/bin"}, **pipes)
        self.init = json.loads(self.bwrap.stderr.readline())["child-pid"]
        assert self.bwrap.stdout.readline() == b"\n"

    async def stop(self, delete):
        if self.bwrap.poll() is None:
            os.kill(self.init, signal.SIGKILL)
            self.bwrap.communicate()
        shutil.rmtree(self.root / "installed-agent", ignore_errors=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        enter = ["nsenter", f"--target={self.init}", "-U", "-m", "-p", "--preserve-credentials"]
        done = await asyncio.to_thread(
            subprocess.run,
            [*enter, "env", "-C", cwd or "/app", "bash", "-c", command],
            env={"PATH": "/usr/bin:/bin", "HOME": "/root", **(self._merge_env(env) or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout_sec,
        )
        return ExecResult(stdout=done.stdout, stderr=done.stderr, return_code=done.returncode)

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, f"{self.root}{target_path}")

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, f"{self.root}{target_dir}", dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(f"{self.root}{source_path}", target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(f"{self.root}{source_dir}", target_dir, dirs_exist_ok=True)
