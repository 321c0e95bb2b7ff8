"""A portal on a loopback socket, and a visitor who has no browser."""

import html
import re
import threading
import time
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import requests

from tenure.api import InProcess
from tenure.model.caller import Caller
from tenure.portal.serve import listen, server_for
from tenure.portal.state import Portal


class Served:
    def __init__(self, lab, portal, app, url):
        self.lab, self.portal, self.app, self.url = lab, portal, app, url

    def link_for(self, user, source="shell"):
        """At this portal's own socket, whatever the site's URL is."""
        link = urlsplit(self.lab.client(Caller(user, source)).make_login_link().url)
        return f"{self.url}{link.path}?{link.query}"

    def stranger(self):
        return Visitor(self.url)

    def visitor(self, user, source="shell"):
        visitor = self.stranger()
        assert visitor.sign_in(self.link_for(user, source)).url == f"{self.url}/"
        return visitor


@contextmanager
def serving(lab, new_runner=InProcess):
    listener, url = listen("127.0.0.1:0", lab.file)
    with listener, closing(Portal(lab.file, url, new_runner, lab.clock)) as portal:
        server = server_for(portal)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Served(lab, portal, server.config.app, url)
        finally:
            server.should_exit = server.force_exit = True
            thread.join()
            for job in portal.jobs.running():
                job.wait(60)


class Visitor:
    def __init__(self, url):
        self.url = url
        self.http = requests.Session()
        self.http.trust_env = False

    def get(self, path, **options):
        return self.http.get(self.url + path, timeout=60, **options)

    def post(self, path, form, **options):
        return self.http.post(self.url + path, data=form, timeout=60, **options)

    def sign_in(self, link):
        page = self.http.get(link, timeout=60)
        return self.post("/sign-in/link", hidden_fields(page)) if page.ok else page

    def guard(self):
        """The hidden fields of a form that has just been loaded."""
        fields = hidden_fields(self.get("/new"))
        return {name: fields[name] for name in ("csrf", "once")}

    def send(self, path, **form):
        return self.finished(self.post(path, self.guard() | form))

    def confirm(self, question, **form):
        return self.finished(self.post(urlsplit(question.url).path, hidden_fields(question) | form))

    def finished(self, page):
        """Reload a job's page until the job has ended."""
        deadline = time.monotonic() + 180
        while "/jobs/" in page.url and "data-busy" in page.text:
            assert time.monotonic() < deadline, words(page)
            time.sleep(0.05)
            page = self.http.get(page.url, timeout=60)
        return page


def hidden_fields(page):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text)
    return {name: html.unescape(value) for name, value in found}


def words(page):
    """The text of the page's main part."""
    main = page.text.partition("<main")[2].partition(">")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", main)).split())
