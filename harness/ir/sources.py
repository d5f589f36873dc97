from harness.dialects.popart.sources import is_compiled_model as is_compiled_model  # SHIM
from harness.dialects.sources import ir_text as ir_text
from harness.ir.limits import MAX_BYTES as MAX_BYTES
