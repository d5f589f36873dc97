"""Every use of torch's private API. When a new torch breaks the adapter, the fix belongs here."""
