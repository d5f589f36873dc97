"""What runs inside an SDK's own Python. It needs only the standard library, numpy and the SDK."""
