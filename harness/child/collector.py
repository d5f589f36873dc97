from harness.collector import collector_paused as collector_paused  # SHIM
