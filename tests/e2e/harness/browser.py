"""Headless Chromium, used as a person would: by what the page shows and by its keys."""
import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from harness.binary import wait_until

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
         "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


class Browser:
    def __init__(self, downloads):
        self.downloads = downloads
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        self.run = self.driver.execute_script
        self.emulate()

    def emulate(self, width=1280, height=900, scheme="light"):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def open(self, api, fragment=""):
        self.driver.get("http://%s:%d/" % api.address + fragment)

    def sign_in(self, api):
        self.open(api, "#token=" + api.token)
        self.wait("online", "Health")

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(it => it.innerText)",
                        selector)

    def text(self, region=None):
        """What the page shows, or the part that a screen reader knows by this name."""
        return " ".join(" ".join(self.texts(f'[aria-label="{region}"]' if region else "body")).split())

    def wait(self, text, region=None):
        """Returns the region's text once it has this one."""
        try:
            return wait_until(lambda: text in (shown := self.text(region)) and shown, repr(text), 0.05)
        except AssertionError as error:
            raise AssertionError(f"{error} in: {self.text(region)}") from None

    def type(self, *keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def tab_to(self, label):
        """Presses Tab until the focus is on a control whose name has this text."""
        for _ in range(80):
            if label in self.driver.switch_to.active_element.accessible_name:
                return
            self.type(webdriver.Keys.TAB)
        raise AssertionError(f"Tab does not reach {label!r}")

    def press(self, label):
        self.tab_to(label)
        self.type(webdriver.Keys.ENTER)

    def faults(self):
        """Exceptions and breaches of the page's policy, since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["source"] != "network"]
