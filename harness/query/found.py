from harness.query.answers import Answer as Answer  # SHIM
