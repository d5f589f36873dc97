"""The child process: `python main.py SOCKET PROJECT`, in an SDK's own Python.

It is started by path, so that nothing is installed beside the SDK, and it answers on a socket of
its own, so that nothing a compiler prints can be taken for an answer. As
`main.py SOCKET --forks FOLDER` it is a fork server.
"""

import importlib.util
import os
import sys

# Older Pythons, which SDK 2.6 to 3.1 allow, must get this far: use no newer syntax in this file.
if sys.version_info < (3, 8):  # noqa: UP036
    found = ".".join(map(str, sys.version_info[:2]))
    sys.exit("this is Python " + found + ": use the SDK's build for Python 3.8 (Ubuntu 20.04)")


def register_package() -> None:
    """Make `import harness` work, without exposing the packages installed next to it."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    spec = importlib.util.spec_from_file_location("harness", os.path.join(package, "__init__.py"))
    assert spec and spec.loader
    sys.modules["harness"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def main() -> None:
    address, *forks, folder = sys.argv[1:]
    del sys.argv[1:]  # A model's own argument parser must not see ours.
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    from harness.child.server import serve

    if not forks:
        serve(address, folder)
    else:
        usual = set(sys.modules)
        from harness.child.forking import serve_forks

        serve_forks(address, folder, usual)


if __name__ in ("__main__", "__mp_main__"):  # The second is a data loader's spawned worker.
    register_package()
if __name__ == "__main__":
    main()
