import signal
import threading


def asked_to_end() -> threading.Event:
    """Set by Ctrl-C, a kill or a closed terminal, so that a command can finish what it is doing."""
    ended = threading.Event()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: ended.set())
    return ended
