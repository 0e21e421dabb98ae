"""What a person sees of a page that Django's test client fetched."""

import csv
import io
import re
from collections import defaultdict
from html import unescape
from urllib.parse import urljoin

from django.db import connection
from django.test.utils import CaptureQueriesContext


def text_of(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", "", html)).split())


class Screen:
    def __init__(self, response, expect=200):
        assert response.status_code == expect
        self.client, self.url = response.client, response.wsgi_request.get_full_path()
        self.html = response.content.decode()
        self.text = text_of(self.html)

    def _all(self, pattern):
        return re.findall(pattern, self.html, re.DOTALL)

    @property
    def rows(self):
        """Each table row, by its table's headings. An endpoint's `channels` are apart."""
        return self._rows_of(r'(?<!aria-label="Channels" tabindex="0">)<table>.*?</table>')

    @property
    def channels(self):
        return self._rows_of(r'aria-label="Channels" tabindex="0"><table>.*?</table>')

    def _rows_of(self, tables):
        rows = []
        for table in self._all(tables):
            headings = [text_of(cell) for cell in re.findall(r"<th\b.*?</th>", table)]
            for row in re.findall(r"<tr>\s*<td.*?</tr>", table, re.DOTALL):
                rows.append(dict(zip(headings, map(text_of, re.findall(r"<td.*?</td>", row, re.DOTALL)), strict=True)))
        return rows

    def column(self, heading):
        return [row[heading] for row in self.rows]

    @property
    def facts(self):
        return {text_of(name): text_of(value) for name, value in self._all(r"<dt>(.*?)</dt><dd>(.*?)</dd>")}

    @property
    def tiles(self):
        return dict(self._all(r"<span>([^<]*)</span><strong>([^<]*)</strong>"))

    @property
    def buttons(self):
        """Those that can be pressed."""
        return [text_of(button) for button in self._all(r"<button.*?</button>") if " disabled" not in button]

    @property
    def links(self):
        return {text_of(label): unescape(url) for url, label in self._all(r'<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>')}

    @property
    def times(self):
        """What the boxes for times hold."""
        return dict(self._all(r'<input type="datetime-local"[^>]* name="([^"]*)"[^>]* value="([^"]*)"'))

    @property
    def chips(self):
        return [text_of(chip) for chip in self._all(r'class="(?:chip|term)"[^>]*>(.*?)<')]

    def follow(self, label, expect=200):
        return see(self.client, urljoin(self.url, self.links[label]), expect)

    def press(self, button, expect=200, **typed):
        """Send the button's form, with its hidden fields and then what was typed, as a browser would."""
        forms = self._all(r"<form.*?</form>")
        [form] = [each for each in forms if button in map(text_of, re.findall(r"<button.*?</button>", each))]
        fields = defaultdict(list)
        for name, value in re.findall(r'<input type="hidden" name="([^"]*)" value="([^"]*)"', form):
            fields[name].append(unescape(value))
        for name, value in typed.items():
            fields[name] += value if isinstance(value, list) else [value]
        action = urljoin(self.url, unescape(re.search(r' action="([^"]*)"', form)[1]))
        send = self.client.post if re.match(r'<form[^>]* method="post"', form) else self.client.get
        return Screen(send(action, fields, follow=True), expect)

    def choices(self, name):
        [options] = self._all(rf'<select[^>]* name="{name}".*?</select>')[-1:]
        return [text_of(option) for option in re.findall(r"<option.*?</option>", options)]


def see(client, path, expect=200, **query):
    return Screen(client.get(path, query, follow=True), expect)


def submit(client, path, expect=200, **fields):
    return Screen(client.post(path, fields, follow=True), expect)


def export(client, path, **query):
    response = client.get(path, query, follow=True)
    assert response.streaming
    return list(csv.DictReader(io.StringIO(response.getvalue().decode("utf-8-sig"), newline="")))


def queries_for(client, path):
    with CaptureQueriesContext(connection) as queries:
        response = client.get(path)
        assert response.status_code == 200
        response.getvalue()
    return len(queries)
