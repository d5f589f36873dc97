"""The fixtures that cases use come from the installed plugin, `pytest_ir_harness`."""

pytest_plugins = ["pytester"]
