"""What a gateway writes to standard error."""
import json
import threading

from harness.binary import PATIENCE


class Log:
    """Lines are dicts. One that is not JSON becomes `{"message": text, "raw": True}`."""

    def __init__(self, stream):
        self.lines = []
        self._texts = []
        self._ended = False
        self._changed = threading.Condition()
        self._reader = threading.Thread(target=self._collect, args=(stream,), daemon=True)
        self._reader.start()

    def _collect(self, stream):
        with stream:
            for data in stream:
                text = data.decode(errors="replace")
                try:
                    line = dict(json.loads(text))
                except (ValueError, TypeError):
                    line = {"message": text.rstrip("\n"), "raw": True}
                with self._changed:
                    self._texts.append(text)
                    self.lines.append(line)
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    @property
    def text(self):
        return "".join(self._texts)

    def find(self, message="", *, since=0, **fields):
        """The lines so far whose message starts with `message` and that have these fields."""
        return [line for line in self.lines[since:]
                if str(line.get("message")).startswith(message)
                and fields.items() <= line.items()]

    def wait(self, message="", *, count=1, since=0, **fields):
        """Waits until `find` has `count` lines, and returns the last of those."""
        def found():
            return self.find(message, since=since, **fields)[count - 1:]

        with self._changed:
            self._changed.wait_for(lambda: self._ended or found(), PATIENCE)
        if not found():
            raise AssertionError(f"the log lacks {count} of {message!r} {fields or ''}")
        return found()[0]

    def unread(self):
        """Within `with log.unread():` nobody reads the pipe."""
        return self._changed

    def join(self):
        self._reader.join(PATIENCE)
