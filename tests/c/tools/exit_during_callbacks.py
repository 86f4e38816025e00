"""Exits while the library's thread delivers the output of `yes`."""

import ctypes
import threading

OnEvent = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint32, ctypes.c_void_p, ctypes.c_size_t)


class SessionCallbacks(ctypes.Structure):
    _fields_ = [("struct_size", ctypes.c_size_t), ("user_data", ctypes.c_void_p), ("on_event", OnEvent)]


class ExecOptions(ctypes.Structure):
    """The fields of ak_exec_options up to `callbacks`."""

    _fields_ = [
        ("struct_size", ctypes.c_size_t),
        ("pointers", ctypes.c_void_p * 4),
        ("yield_ms", ctypes.c_int64),
        ("timeout", ctypes.c_int64),
        ("callbacks", ctypes.POINTER(SessionCallbacks)),
    ]


has_output = threading.Event()
callbacks = SessionCallbacks(ctypes.sizeof(SessionCallbacks), None, OnEvent(lambda *_: has_output.set()))
options = ExecOptions(ctypes.sizeof(ExecOptions), yield_ms=1, callbacks=ctypes.pointer(callbacks))
library = ctypes.CDLL("../release/libabilitykit.so.0")
info = ctypes.c_void_p()
assert library.ak_cli_exec_cmd(ctypes.c_uint64(0), b"yes", ctypes.byref(options), ctypes.byref(info)) == 0
has_output.wait()
# Shutting down must not free the callback before it has ended the library's thread.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(callbacks))
