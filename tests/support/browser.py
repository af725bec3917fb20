"""Headless Chromium and Firefox, with real keys and a real pointer, over their own protocols."""

import json
import os
import shutil
import socket
import subprocess
import time
from base64 import b64decode

import pytest

# Their Windows key code, and their character in WebDriver.
NAMED_KEYS = {
    "Backspace": (8, "\ue003"),
    "Enter": (13, "\ue006"),
    "PageDown": (34, "\ue00f"),
    "ArrowLeft": (37, "\ue012"),
    "ArrowRight": (39, "\ue014"),
    "ArrowDown": (40, "\ue015"),
}
MAIN = "const main = document.querySelector('main');"  # Firefox hides the page's own constants
SETTLED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done(0))))"


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Browser:
    def open(self, page, fragment="", size=(1280, 720)):
        assert page.exists()
        self.visit("about:blank")
        self.resize(*size)
        self.visit(page.as_uri() + fragment)
        wait_for(lambda: self.ask("Boolean(document.querySelector('main > div, main > p'))"))
        self.ask(SETTLED)

    def press(self, *keys):
        for key in keys:
            self.key(key)
            self.ask(SETTLED)

    def box(self, selector):
        return self.ask(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")

    def text(self, selector="main"):
        return self.ask(f"document.querySelector({selector!r}).innerText")

    def click(self, selector):
        box = self.box(selector)
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.pointer((x, y), "down", "up")

    def pointer(self, *moves):
        """Each is a point to go to, `down` or `up`."""
        self.mouse([each if isinstance(each, str) else tuple(map(int, each)) for each in moves])
        self.ask(SETTLED)

    def close(self):
        self.process.kill()
        self.process.wait()


class Chromium(Browser):
    """The DevTools protocol, on descriptors 3 and 4."""

    def __init__(self, profile):
        command = [
            *["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh"],
            shutil.which("chromium") or pytest.fail("chromium is not on PATH"),
            *["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"],
            *["--disable-background-networking", "--disable-component-update"],
            *["--no-sandbox"] * (os.geteuid() == 0),
            *["--remote-debugging-pipe", f"--user-data-dir={profile}"],
        ]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.session, self.unread = {}, b""
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", flatten=True, **target)

    def send(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while True:
            while b"\0" not in self.unread:
                self.unread += self.process.stdout.read1() or pytest.fail("Chromium has ended")
            text, _, self.unread = self.unread.partition(b"\0")
            if "id" in (reply := json.loads(text)):
                assert "error" not in reply, reply
                return reply["result"]

    def visit(self, url):
        self.send("Page.navigate", url=url)

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)

    def ask(self, script):
        reply = self.send(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def key(self, key):
        code = NAMED_KEYS[key][0] if key in NAMED_KEYS else 0
        text = {"Enter": "\r"}.get(key, "" if code else key)
        for type in ("keyDown", "keyUp"):
            self.send(
                "Input.dispatchKeyEvent", type=type, key=key, text=text, windowsVirtualKeyCode=code
            )

    def mouse(self, moves):
        x, y, held = 0, 0, False
        for move in moves:
            type = {"down": "mousePressed", "up": "mouseReleased"}.get(move, "mouseMoved")
            x, y = move if type == "mouseMoved" else (x, y)
            held = move == "down" or (held and move != "up")
            state = {"button": "left" if held or move == "up" else "none", "buttons": int(held)}
            self.send("Input.dispatchMouseEvent", type=type, x=x, y=y, clickCount=1, **state)

    def screenshot(self):
        return b64decode(self.send("Page.captureScreenshot")["data"])


class Firefox(Browser):
    """Marionette, on a port that this Firefox chooses and writes into its profile."""

    def __init__(self, profile):
        program = shutil.which("firefox") or pytest.skip("firefox is not on PATH")
        (profile / "user.js").write_text(
            'user_pref("marionette.port", 0);\nuser_pref("network.dns.disabled", true);\n'
            'user_pref("network.proxy.type", 0);\n'
        )
        command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, env={**os.environ, "HOME": str(profile)}, **quiet)
        told = profile / "MarionetteActivePort"
        port = int(wait_for(lambda: told.exists() and told.read_text()))
        self.stream = socket.create_connection(("127.0.0.1", port), timeout=60).makefile("rwb")
        self.receive()
        self.send("NewSession")

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or pytest.fail("Firefox ended"), b":"))
        return json.loads(self.stream.read(int(length)))

    def send(self, method, **params):
        message = json.dumps([0, 1, f"WebDriver:{method}", params]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result

    def visit(self, url):
        self.send("Navigate", url=url)

    def resize(self, width, height):
        """Its window is never narrower than about 500 pixels."""
        frame = self.ask("outerHeight - innerHeight")
        self.send("SetWindowRect", width=width, height=height + frame)

    def ask(self, script):
        return self.send("ExecuteScript", script=f"{MAIN} return ({script})", args=[])["value"]

    def key(self, key):
        value = NAMED_KEYS[key][1] if key in NAMED_KEYS else key
        actions = [{"type": type, "value": value} for type in ("keyDown", "keyUp")]
        self.send("PerformActions", actions=[{"type": "key", "id": "keys", "actions": actions}])

    def mouse(self, moves):
        actions = [
            {"type": f"pointer{move.title()}", "button": 0}
            if isinstance(move, str)
            else {"type": "pointerMove", "x": move[0], "y": move[1]}
            for move in moves
        ]
        self.send(
            "PerformActions", actions=[{"type": "pointer", "id": "mouse", "actions": actions}]
        )
