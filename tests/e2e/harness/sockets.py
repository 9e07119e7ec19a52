"""The gateway's sockets, as `ss` reports them: state, two queues, addresses, timer and buffers."""
import subprocess


def ss(*arguments):
    return subprocess.run(["ss", "-Htnmo", *arguments], capture_output=True, text=True,
                          check=True).stdout


def describe(device):
    """The gateway's end of a device's connection."""
    return ss(f"sport = :{device.socket.getpeername()[1]}",
              f"dport = :{device.socket.getsockname()[1]}")


def describe_listener(port):
    return ss("-l", f"sport = :{port}")


def unread_bytes(device):
    return int(describe(device).split()[1])
