"""Reads the figures off a page, whatever its wording and layout."""

import json
import re
from html.parser import HTMLParser


def numbers_in(text):
    return [float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*(?:\.\d+)?", text)]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text = ""
        self.chart_objects = []  # Every object in the JSON that the page gives its charts.
        self._script_type = None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        if tag == "script":
            self._script_type = dict(attributes).get("type", "")

    def handle_endtag(self, tag):
        self._script_type = None

    def handle_data(self, data):
        if self._script_type is None:
            self.text += f" {data}"
        elif self._script_type == "application/json":
            json.loads(data, object_hook=self._note_object)

    def _note_object(self, fields):
        self.chart_objects.append(fields)
        return fields

    @property
    def numbers(self):
        return numbers_in(self.text)

    @property
    def prompt_parts(self):
        """Each call's tokens, by part of the prompt."""
        parts = (each for each in self.chart_objects if {"key", "tokens"} <= each.keys())
        return {part["key"]: part["tokens"] for part in parts}

    @property
    def sweep_points(self):
        """Each policy's share of the bill, and its recall."""
        dots = (each for each in self.chart_objects if {"strategy", "x", "y"} <= each.keys())
        return {(dot["strategy"], round(dot["x"], 6), round(dot["y"], 6)) for dot in dots}


def open_page(browser, path):
    return Page(browser.get(path).raise_for_status().text)
