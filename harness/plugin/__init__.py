"""What stands behind the pytest fixtures and options that `pytest_ir_harness` declares."""
